"""start.py, run for real in a miniature clone whose packages come from a local directory."""

import os
import platform
import re
import runpy
import shutil
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
launcher = runpy.run_path(str(ROOT / "tools" / "launcher.py"))

MINIATURE = """\
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
[project]
name = "miniature"
version = "1"
optional-dependencies = { lab = [], test = [], site = [] }
"""
# Its pytest and jupyterlab are stand-ins that print how they were called.
BACKEND = """\
import zipfile
ECHO = "import os, sys; print('RAN', os.getcwd(), sys.argv[1:]); sys.exit(len(sys.argv) - 1)"
def wheel(folder, name, files, metadata=""):
    info = f"{name}-1.dist-info"
    files[f"{info}/METADATA"] = f"Metadata-Version: 2.1\\nName: {name}\\nVersion: 1\\n{metadata}"
    files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n"
    files[f"{info}/RECORD"] = ""
    with zipfile.ZipFile(f"{folder}/{name}-1-py3-none-any.whl", "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return f"{name}-1-py3-none-any.whl"
def build_editable(folder, config_settings=None, metadata_directory=None):
    return wheel(folder, "miniature", {"jupyterlab.py": ECHO}, "Requires-Dist: echo\\n")
def build_dependency(folder):
    wheel(folder, "echo", {"pytest.py": ECHO})
"""


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    clone = tmp_path_factory.mktemp("start").resolve() / "my clone"
    (clone / "tools").mkdir(parents=True)
    for name in ("start.py", "tools/launcher.py"):
        shutil.copy(ROOT / name, clone / name)
    for name, text in [("pyproject.toml", MINIATURE), ("backend.py", BACKEND)]:
        (clone / name).write_text(text, encoding="utf-8")
    (clone / "constraints.txt").touch()
    runpy.run_path(str(clone / "backend.py"))["build_dependency"](clone.parent)
    assert "Making a Python environment" in run_start(clone, "setup").stdout
    return clone


def run_start(clone, *arguments, options=()):
    local = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": clone.parent.as_uri()}
    return subprocess.run(
        [sys.executable, *options, clone / "start.py", *arguments],
        cwd=clone.parent,
        env=os.environ | local,
        capture_output=True,
        text=True,
    )


def test_a_second_run_installs_nothing_and_hands_pytest_only_its_own_arguments(clone):
    result = run_start(clone, "test", "tests/test_one.py", "-k", "a or b")
    assert result.stdout == f"RAN {clone} ['tests/test_one.py', '-k', 'a or b']\n"
    assert result.returncode == 3


def test_the_installed_packages_are_compiled(clone):
    assert list((clone / ".venv").rglob("site-packages/__pycache__/pytest.*.pyc"))


def test_jupyterlab_opens_on_the_tour_with_its_own_token_and_address(clone):
    expected = ["--LabApp.default_url=/lab/tree/notebooks/00_tour.ipynb", "--no-browser"]
    assert run_start(clone, "--no-browser").stdout == f"RAN {clone} {expected}\n"


def test_a_failed_update_is_reported_and_the_next_run_repairs_a_half_installed_package(clone):
    (clone / "constraints.txt").write_text("echo==2\n", encoding="utf-8")
    failed = run_start(clone, "test")
    assert "The install failed" in failed.stderr
    assert "RAN" not in failed.stdout
    assert ("--cpu" in failed.stdout) == (sys.platform == "linux")

    (clone / "constraints.txt").write_text("", encoding="utf-8")
    (record,) = (clone / ".venv").rglob("echo-1.dist-info")
    (record / "INSTALLER").unlink()
    (record.parent / "pytest.py").unlink()
    repaired = run_start(clone, "--extra", "site", "test")
    assert repaired.stdout.endswith(f"RAN {clone} []\n")
    assert "Making a Python environment" not in repaired.stdout
    assert "Installing" not in run_start(clone, "setup").stdout, "the extra should be remembered"


@pytest.mark.parametrize("arguments", [["tset"], ["--extra", "nothing"], ["setup", "--gpu"]])
def test_a_mistyped_command_is_refused(clone, arguments):
    result = run_start(clone, *arguments)
    assert result.returncode == 2
    assert arguments[-1] in result.stderr


@pytest.mark.parametrize(("system", "count"), [("linux", 2), ("darwin", 1), ("win32", 1)])
def test_cpu_takes_only_torch_from_its_own_index_and_only_on_linux(monkeypatch, system, count):
    monkeypatch.setattr(sys, "platform", system)
    *first, course = launcher["build_install_commands"](["lab", "test"], cpu=True)
    pip = ["-m", "pip", "install", "--no-compile", "--constraint", "constraints.txt"]
    torch = [*pip, "--no-deps", "--index-url", "https://download.pytorch.org/whl/cpu", "torch"]
    assert [command[1:] for command in first] == [torch] * (count - 1)
    assert course[1:] == [*pip, "--editable", ".[lab,test]"]


def test_another_tools_environment_is_never_erased(clone, tmp_path):
    other_clone = tmp_path / "clone"
    shutil.copytree(clone, other_clone, ignore=shutil.ignore_patterns(".venv"))
    venv.create(other_clone / ".venv", with_pip=False)
    paths_before = set(other_clone.glob(".venv/**/*"))
    result = run_start(other_clone, "setup")
    assert "was not made by start.py" in result.stderr
    assert set(other_clone.glob(".venv/**/*")) == paths_before


@pytest.mark.slow
def test_another_python_replaces_an_environment_whose_install_failed(clone):
    (clone / ".venv" / "course-setup.json").write_text("{}", encoding="utf-8")
    script = "import runpy, sys; sys.version = 'other'; sys.argv = sys.argv[1:]\n"
    script += "runpy.run_path(sys.argv[0])"
    assert "Making a Python environment" in run_start(clone, "setup", options=["-c", script]).stdout


def test_a_python_newer_than_the_pins_installs_without_them(monkeypatch):
    monkeypatch.setattr(sys, "version_info", (3, 15, 0))
    (command,) = launcher["build_install_commands"](["lab"], cpu=False)
    assert "--constraint" not in command
    assert "Run start.py with Python 3.11 to 3.14" in launcher["explain_install_failure"]()


@pytest.mark.parametrize(
    ("macos", "machine", "glibc", "expected"),
    [
        ("14.2", "x86_64", "", "Intel"),
        ("13.6.1", "arm64", "", "macOS 13.6.1"),
        ("", "x86_64", "2.17", "glibc 2.17"),
        ("15.0", "arm64", "", "Check the connection"),
        ("", "x86_64", "2.36", "Check the connection"),
    ],
)
def test_a_failed_install_names_an_unsupported_platform(
    monkeypatch, macos, machine, glibc, expected
):
    monkeypatch.setattr(sys, "version_info", (3, 12, 0))
    monkeypatch.setattr(platform, "mac_ver", lambda: (macos,))
    monkeypatch.setattr(platform, "machine", lambda: machine)
    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc" if glibc else "", glibc))
    assert expected in launcher["explain_install_failure"]()


def find_old_pythons():
    """Those that pyenv holds, and this one passing for 3.10, which every machine can run."""
    pretend = "import runpy, sys; sys.version_info = (3, 10); runpy.run_path(sys.argv[1])"
    real = sorted(Path.home().glob(".pyenv/versions/[23].*/bin/python"))
    old = [path for path in real if re.match(r"2\.|3\.(\d|10)\.", path.parts[-3])]
    return [[sys.executable, "-c", pretend], *([str(path)] for path in old)]


@pytest.mark.parametrize("python", find_old_pythons())
def test_an_old_python_is_told_so(python, tmp_path):
    script = shutil.copy(ROOT / "start.py", tmp_path)
    result = subprocess.run([*python, script], capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.startswith("This course needs Python 3.11 or newer")


def test_the_tested_versions_are_within_the_declared_ranges():
    lines = (ROOT / "constraints.txt").read_text(encoding="utf-8").splitlines()
    pairs = (re.split("[=>]=", line) for line in lines if not line.startswith("#"))
    pinned = {canonicalize_name(name): version for name, version in pairs}
    for requirement in map(Requirement, PROJECT["dependencies"]):
        assert pinned[canonicalize_name(requirement.name)] in requirement.specifier


def test_conda_supplies_every_dependency_within_the_same_range():
    text = (ROOT / "environment.yml").read_text(encoding="utf-8")
    text = text.replace("pytorch-cpu", "torch").replace("matplotlib-base", "matplotlib")
    listed = map(Requirement, re.findall(r"^ +- (\S+>=\S+)", text, flags=re.MULTILINE))
    conda = {canonicalize_name(each.name): each.specifier for each in listed}
    for requirement in map(Requirement, PROJECT["dependencies"]):
        assert conda.get(canonicalize_name(requirement.name)) == requirement.specifier, requirement
