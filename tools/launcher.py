"""Set the course up in .venv if that is missing or out of date, then open it or test it.

python3 start.py               open JupyterLab on the tour; other options go to JupyterLab
python3 start.py test [ARGS]   run the tests and the lessons; ARGS go to pytest
python3 start.py setup         only set up
"""

import argparse
import hashlib
import json
import os
import platform
import shutil
import signal
import subprocess
import sys
import tomllib
import venv
from pathlib import Path
from typing import Any, NoReturn

ROOT = Path(__file__).resolve().parents[1]
VENV_DIRECTORY = ROOT / ".venv"
BIN_DIRECTORY = VENV_DIRECTORY / ("Scripts" if sys.platform == "win32" else "bin")
PYTHON = BIN_DIRECTORY / ("python.exe" if sys.platform == "win32" else "python")
STATE_PATH = VENV_DIRECTORY / "course-setup.json"
TOUR = "notebooks/00_tour.ipynb"
CPU_INDEX = "https://download.pytorch.org/whl/cpu"
# constraints.txt has wheels up to this Python. A newer one gets the newest allowed versions.
NEWEST_PINNED_PYTHON = (3, 14)
PACKAGE_TESTS = r"site-packages.*[/\\]tests[/\\]"
MIN_MACOS, MIN_GLIBC = (14,), (2, 28)

LARGE_DOWNLOAD_NOTICE = """\
On Linux, PyTorch comes with NVIDIA's GPU libraries: a download of several GB.
No NVIDIA card? Press Ctrl-C and run `python3 start.py --cpu` for a build of about 200 MB.
"""
INSTALL_FAILED_MESSAGE = """\
The install failed; pip's message above gives the cause. Check the connection and the free disk
space, then run the same command again."""
NEW_PYTHON_MESSAGE = """\
The install failed. If pip's message above names a package, the likely cause is that it does not
support Python {python} yet. Run start.py with Python 3.11 to {newest} instead."""
FOREIGN_VENV_MESSAGE = """\
{directory} was not made by start.py, and has no working pip here. It has been left as it is.
Rename it and run start.py again, or install into it yourself, as in:
    uv pip install --constraint constraints.txt --editable ".[lab,test]\""""


def parse_arguments(arguments: list[str]) -> tuple[argparse.Namespace, str, list[str]]:
    """Split a command line into our options, the action, and what the action's program gets."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    parser = argparse.ArgumentParser(
        prog="python3 start.py",
        usage="%(prog)s [--cpu] [--extra NAME] [test | setup] [ARGS]",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument(
        "--cpu", action="store_true", help="on Linux, install PyTorch's small CPU-only build"
    )
    parser.add_argument(
        "--extra",
        action="append",
        default=[],
        choices=[*project["optional-dependencies"], "all"],
        metavar="NAME",
        help="install this extra too, and keep it up to date from now on: %(choices)s",
    )
    options, rest = parser.parse_known_args(arguments)
    if "all" in options.extra:
        options.extra = list(project["optional-dependencies"])
    action = rest.pop(0) if rest and not rest[0].startswith("-") else "lab"
    if action not in ("lab", "test", "setup"):
        parser.error(f"{action!r} is not an action: choose test or setup, or none for JupyterLab")
    if action == "setup" and rest:
        parser.error(f"setup does not take {' '.join(rest)}")
    return options, action, rest


def compute_fingerprint(extras: list[str]) -> str:
    requirements = b"".join(
        (ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt")
    )
    return hashlib.sha256(requirements + ",".join(extras).encode()).hexdigest()


def read_state() -> dict[str, Any]:
    try:
        return json.loads(STATE_PATH.read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return {}


def write_state(state: dict[str, Any]) -> None:
    STATE_PATH.write_text(json.dumps(state), encoding="utf-8")


def run_in_venv(*arguments: str) -> bool:
    """Whether the environment's Python exists and runs these arguments without an error."""
    try:
        return subprocess.run([PYTHON, *arguments], capture_output=True).returncode == 0
    except OSError:
        return False


def parse_version(text: str) -> tuple[int, ...]:
    return tuple(int(part) for part in text.split(".")[:2])


def find_unsupported_platform() -> str | None:
    """Describe this platform, if PyTorch has no wheels for it."""
    libc_name, libc_version = platform.libc_ver()
    macos_version = platform.mac_ver()[0]
    if sys.maxsize < 2**32:
        return "a 32-bit Python"
    if macos_version and platform.machine() != "arm64":
        return "macOS with an Intel processor or an Intel build of Python"
    if macos_version and parse_version(macos_version) < MIN_MACOS:
        return f"macOS {macos_version}"
    if libc_name == "glibc" and parse_version(libc_version) < MIN_GLIBC:
        return f"Linux with glibc {libc_version}"
    return None


def explain_install_failure() -> str:
    if description := find_unsupported_platform():
        return (
            f"The install failed, because PyTorch does not support {description}. "
            "docs/setup.md lists the supported systems."
        )
    if sys.version_info[:2] > NEWEST_PINNED_PYTHON:
        newest = ".".join(map(str, NEWEST_PINNED_PYTHON))
        return NEW_PYTHON_MESSAGE.format(python=platform.python_version(), newest=newest)
    return INSTALL_FAILED_MESSAGE


def create_venv(state: dict[str, Any]) -> None:
    print(f"Making a Python environment in {VENV_DIRECTORY}", flush=True)
    try:
        venv.EnvBuilder(clear=True).ensure_directories(VENV_DIRECTORY)
        write_state(state)  # First, so that an interrupted run leaves the directory marked as ours.
        venv.create(VENV_DIRECTORY, symlinks=os.name != "nt", with_pip=True)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(
            f"Could not make {VENV_DIRECTORY}: {error}\n"
            "On Debian and Ubuntu, `sudo apt install python3-venv` adds what Python needs for that."
        )


def remove_partial_installs() -> None:
    """pip takes a package with a .dist-info directory for installed, but writes INSTALLER last."""
    for packages in ("lib/python*/site-packages", "Lib/site-packages"):
        for record in VENV_DIRECTORY.glob(f"{packages}/*.dist-info"):
            if not (record / "INSTALLER").exists():
                shutil.rmtree(record)


def build_install_commands(extras: list[str], cpu: bool) -> list[list[str]]:
    pip = [str(PYTHON), "-m", "pip", "install", "--no-compile"]  # See `compile_packages`.
    if sys.version_info[:2] <= NEWEST_PINNED_PYTHON:
        pip += ["--constraint", "constraints.txt"]
    course = [*pip, "--editable", f".[{','.join(extras)}]"]
    # Elsewhere the usual build is the small one already.
    if cpu and sys.platform == "linux":
        return [[*pip, "--no-deps", "--index-url", CPU_INDEX, "torch"], course]
    return [course]


def compile_packages() -> None:
    """Compile on every core, without the packages' own tests. pip compiles it all on one core."""
    print("Compiling the packages, so that they import faster.", flush=True)
    library_directory = VENV_DIRECTORY / ("Lib" if sys.platform == "win32" else "lib")
    # The exit status is ignored: some packages hold files for other Python versions.
    run_in_venv("-m", "compileall", "-qq", "-j0", "-x", PACKAGE_TESTS, str(library_directory))


def set_up_venv(new_extras: list[str], cpu: bool) -> None:
    state = read_state()
    extras = sorted({"lab", "test", *state.get("extras", []), *new_extras})
    is_empty = not any(VENV_DIRECTORY.glob("*"))
    is_own = is_empty or state.get("is_own", STATE_PATH.exists())
    has_moved = state.get("clone", str(ROOT)) != str(ROOT)
    is_usable = not has_moved and run_in_venv("-m", "pip", "install", "--help")
    if is_usable and state.get("installed") == compute_fingerprint(extras):
        return
    if not is_usable and not is_own:
        sys.exit(FOREIGN_VENV_MESSAGE.format(directory=VENV_DIRECTORY))

    # A choice of --cpu holds once it has worked, so that an update does not bring several GB.
    cpu = cpu or state.get("cpu", False)
    state = {"clone": str(ROOT), "extras": extras, "cpu": state.get("cpu", False), "is_own": is_own}
    is_same_python = run_in_venv("-c", f"import sys; assert sys.version == {sys.version!r}")
    has_torch = is_usable and run_in_venv("-m", "pip", "show", "torch")
    # If another Python could not install PyTorch, this one gets a new environment.
    if is_own and not (is_usable and (is_same_python or has_torch)):
        create_venv(state)
    write_state(state)
    remove_partial_installs()
    if sys.platform == "linux" and not cpu and not has_torch:
        print(LARGE_DOWNLOAD_NOTICE, flush=True)
    print("Installing the course's packages. This takes a few minutes, once.", flush=True)
    for command in build_install_commands(extras, cpu):
        if subprocess.run(command, cwd=ROOT).returncode:
            sys.exit(explain_install_failure())
    compile_packages()
    write_state(read_state() | {"cpu": cpu, "installed": compute_fingerprint(extras)})


def exec_in_venv(arguments: list[str]) -> NoReturn:
    """Run the environment's Python in the clone, as if the environment had been activated."""
    os.chdir(ROOT)
    os.environ["PATH"] = os.pathsep.join([str(BIN_DIRECTORY), *os.get_exec_path()])
    os.environ["VIRTUAL_ENV"] = str(VENV_DIRECTORY)
    command = [str(PYTHON), *arguments]
    if sys.platform != "win32":
        os.execv(PYTHON, command)
    # Windows cannot replace a process: wait, and leave Ctrl-C to the program.
    signal.signal(signal.SIGINT, lambda *_: None)
    sys.exit(subprocess.call(command))


def main(arguments: list[str]) -> None:
    options, action, rest = parse_arguments(arguments)
    try:
        set_up_venv(options.extra, options.cpu)
    except KeyboardInterrupt:
        sys.exit("\nStopped. The next run of start.py finishes the set-up.")
    if action == "test":
        exec_in_venv(["-m", "pytest", *rest])
    if action == "lab":
        exec_in_venv(["-m", "jupyterlab", f"--LabApp.default_url=/lab/tree/{TOUR}", *rest])
    print("The course is set up. Open it with `python3 start.py`.")


if __name__ == "__main__":
    main(sys.argv[1:])
