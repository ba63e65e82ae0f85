"""The `course` command, on a two-lesson fixture course."""

import json
import os
import re
import subprocess
import sys
import sysconfig
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import huggingface_hub
import nbformat
import psutil
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from course_lib import MODELS, load_task
from course_lib.cli import check, material, wheels
from course_lib.cli.app import main
from course_lib.cli.offline import build_offline_environment
from course_lib.models.hub import find_cached_directory

REAL_LESSONS = material.select_lessons(None)
LESSON_1, LESSON_2 = "notebooks/01_one.ipynb", "notebooks/02_two.ipynb"


def build_lesson(*roles, title="# Título"):
    cells = [
        new_markdown_cell(title),
        new_code_cell(
            "'data/rows.csv'", execution_count=1, outputs=[new_output("stream", text="SECRET")]
        ),
        new_markdown_cell("a hint", metadata={"tags": ["hint"]}),
        new_markdown_cell("SECRET", metadata={"tags": ["other", "solution"]}),
        new_markdown_cell("SECRET", metadata={"tags": ["answers"]}),
    ]
    metadata = {"course": {"models": list(roles)}, "widgets": {"state": "SECRET"}}
    return nbformat.writes(new_notebook(cells=cells, metadata=metadata))


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text, encoding="utf-8")


def read_files(directory):
    files = (path for path in directory.rglob("[!.]*") if path.is_file())
    return {p.relative_to(directory).as_posix(): p.read_text(encoding="utf-8") for p in files}


@pytest.fixture
def source(tmp_path, monkeypatch):
    source = tmp_path.resolve() / "source"
    write_files(
        source,
        {LESSON_1: build_lesson("causal_small"), LESSON_2: build_lesson("masked", "causal_small")},
    )
    write_files(source, {"notebooks/data/rows.csv": "rows", "figures/results/sweep.json": "{}"})
    monkeypatch.setattr(material, "MATERIAL_DIRECTORY", source)
    monkeypatch.setattr(material, "IS_CLONE", False)
    return source


@pytest.fixture
def run_course(source, monkeypatch, capsys):
    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["course", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return SimpleNamespace(exit_code=exit_info.value.code, stdout=capsys.readouterr().out)

    return run_command


def test_help_imports_no_heavy_library():
    heavy_modules = (
        "{'torch', 'transformers', 'datasets', 'pandas', 'matplotlib'} & set(sys.modules)"
    )
    script = f"import sys, course_lib.cli.app; print({heavy_modules})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_copy_includes_everything_except_checkpoints_and_private_data(run_course, source, tmp_path):
    expected = read_files(source)
    write_files(
        source, {"notebooks/.ipynb_checkpoints/old.ipynb": "", "figures/__pycache__/a.pyc": ""}
    )
    private_names = ["my-work/rows.csv", "grades.csv", "data/grades.csv", "Untitled.ipynb"]
    write_files(source, {f"notebooks/{name}": "" for name in private_names})
    assert run_course("copy", tmp_path / "copy").exit_code == 0
    assert read_files(tmp_path / "copy") == expected


def test_update_overwrites_only_unedited_files(run_course, source, tmp_path):
    copy_directory = tmp_path / "copy"
    run_course("copy", copy_directory)
    edits = {
        LESSON_2: "my answers",
        "notebooks/data/rows.csv": "my rows",
        "notebooks/notes.md": "notes",
    }
    write_files(copy_directory, edits)
    before = read_files(copy_directory)
    run_course("copy", copy_directory)
    assert read_files(copy_directory) == before

    write_files(
        source, {LESSON_1: "one, revised", LESSON_2: "two, revised", "figures/new.png": "picture"}
    )
    assert "02_two.v2.ipynb" in run_course("copy", copy_directory).stdout
    assert read_files(copy_directory) == read_files(source) | edits | {
        "notebooks/02_two.v2.ipynb": "two, revised"
    }

    edits["notebooks/02_two.v2.ipynb"] = "more answers"
    write_files(copy_directory, edits)
    write_files(source, {LESSON_2: "two, again"})
    run_course("copy", copy_directory)
    run_course("copy", copy_directory)
    assert read_files(copy_directory) == read_files(source) | edits | {
        "notebooks/02_two.v3.ipynb": "two, again"
    }


@pytest.mark.parametrize(
    ("name", "expects_notice"), [(LESSON_2, True), ("notebooks/data/rows.csv", False)]
)
def test_upgrade_notice_is_printed_only_when_a_notebook_gets_a_new_version(
    run_course, source, tmp_path, name, expects_notice
):
    notice = "runs only with the package version that it came with. Move your answers"
    assert notice not in run_course("copy", tmp_path / "copy").stdout
    write_files(tmp_path / "copy", {name: "edited"})
    write_files(source, {name: "revised"})
    stdout = run_course("copy", tmp_path / "copy").stdout
    assert ".v2." in stdout
    assert (notice in stdout) == expects_notice
    assert notice not in run_course("copy", tmp_path / "copy").stdout


@pytest.mark.parametrize("manifest", [{}, {".course-copy.json": "{corrupt"}])
def test_files_without_a_manifest_entry_are_preserved(run_course, tmp_path, manifest):
    write_files(tmp_path / "copy", {LESSON_1: "my answers"} | manifest)
    assert run_course("copy", tmp_path / "copy").exit_code == 0
    assert read_files(tmp_path / "copy")[LESSON_1] == "my answers"


def test_answers_saved_from_a_clone_survive_its_update(run_course, source, tmp_path, monkeypatch):
    monkeypatch.setattr(material, "IS_CLONE", True)
    write_files(source, {LESSON_1: "my answers"})
    run_course("copy", tmp_path / "copy")
    write_files(source, {LESSON_1: "restored and pulled"})
    run_course("copy", tmp_path / "copy")
    assert read_files(tmp_path / "copy")[LESSON_1] == "my answers"


@pytest.mark.parametrize("relative_path", [".", "notebooks", "figures/deeper"])
def test_source_directory_is_rejected_as_output(run_course, source, relative_path):
    before = read_files(source)
    assert "source files" in run_course("copy", source / relative_path).exit_code
    assert (
        "Choose another directory"
        in run_course("student", "--to", source / relative_path).exit_code
    )
    assert read_files(source) == before


def test_student_version_keeps_hints_and_figures_and_no_solutions(run_course, source, tmp_path):
    write_files(source, {"docs/plans.md": "The answers to the discussion questions."})
    assert run_course("student", "2", "--to", tmp_path / "out").exit_code == 0
    exported = read_files(tmp_path / "out")
    assert set(exported) == {LESSON_2, "notebooks/data/rows.csv", "figures/results/sweep.json"}
    assert "SECRET" not in exported[LESSON_2]
    notebook = nbformat.reads(exported[LESSON_2], as_version=4)
    nbformat.validate(notebook)
    assert [cell.source for cell in notebook.cells] == ["# Título", "'data/rows.csv'", "a hint"]
    assert notebook.cells[1].execution_count is None


def test_adapted_lesson_is_exported_and_never_overwritten(run_course, tmp_path):
    adapted = tmp_path / "copy" / LESSON_2
    run_course("copy", tmp_path / "copy")
    write_files(tmp_path / "copy", {LESSON_2: build_lesson(title="# Adapted")})
    before = read_files(tmp_path / "copy")
    assert run_course("student", adapted, "--to", tmp_path / "out").exit_code == 0
    assert "# Adapted" in read_files(tmp_path / "out")[LESSON_2]
    for selector in (adapted, "1"):
        assert "solutions" in run_course("student", selector, "--to", tmp_path / "copy").exit_code
        assert read_files(tmp_path / "copy") == before


@pytest.mark.parametrize("path", REAL_LESSONS, ids=lambda path: path.stem)
def test_student_version_of_each_real_lesson_has_no_solution(path, run_course, tmp_path):
    assert run_course("student", path, "--to", tmp_path / "out").exit_code == 0
    exported = nbformat.read(tmp_path / "out" / "notebooks" / path.name, as_version=4)
    nbformat.validate(exported)
    collapsed_cells = [cell for cell in exported.cells if "<details" in cell.source]
    titles = [cell.source.partition("</summary>")[0].lower() for cell in collapsed_cells]
    assert not [title for title in titles if "solution" in title or "answer" in title]


@pytest.mark.parametrize(
    ("selectors", "numbers"),
    [(None, "12"), (["02"], "2"), (["1-2", "2"], "12"), (["2", "1"], "21")],
)
def test_lessons_are_selected_by_number_or_range(source, selectors, numbers):
    assert "".join(path.name[1] for path in material.select_lessons(selectors)) == numbers


@pytest.mark.parametrize("selector", ["7", "2-1", "1-99999999999", "two", "gone.ipynb", ""])
def test_error_names_an_invalid_selector(run_course, selector):
    assert run_course("download", selector).exit_code.startswith(
        f"Error: {selector!r} matches no lesson"
    )


@pytest.mark.parametrize("text", ["", "[]", "{}"])
def test_error_names_an_invalid_notebook(run_course, source, tmp_path, text):
    write_files(source, {LESSON_1: text})
    assert (
        "01_one.ipynb is not a valid" in run_course("student", "--to", tmp_path / "out").exit_code
    )


@pytest.mark.slow
def test_transformers_loads_an_exported_model_offline(run_course, tmp_path):
    offline_directory, model_id = tmp_path / "offline", MODELS["causal_small"]
    listing = run_course("download", "1", "--to", offline_directory, "--dry-run").stdout
    assert not offline_directory.exists()
    assert run_course("download", "1", "--to", offline_directory).exit_code == 0
    assert not [path for path in offline_directory.rglob("*") if path.is_symlink()]
    size = sum(
        path.stat().st_size for path in (offline_directory / "models").rglob("*") if path.is_file()
    )
    assert f"{size / 1e6:.0f} MB  {model_id}, for 01" in listing

    moved_directory = offline_directory.rename(tmp_path / "another drive")
    script = (
        "from transformers import AutoModelForCausalLM, AutoTokenizer\n"
        f"tokenizer = AutoTokenizer.from_pretrained({model_id!r})\n"
        f"model = AutoModelForCausalLM.from_pretrained({model_id!r})\n"
        "logits = model(**tokenizer('The United States of', return_tensors='pt')).logits\n"
        "print(tokenizer.decode(logits[0, -1].argmax()))"
    )
    environment = (
        os.environ
        | build_offline_environment(moved_directory)
        | {"HF_HOME": str(tmp_path / "empty")}
    )
    stdout = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert stdout == " America\n"

    assert find_cached_directory(model_id, moved_directory / "models")
    next(moved_directory.rglob("*.safetensors")).unlink()
    assert not find_cached_directory(model_id, moved_directory / "models")


def test_download_error_in_offline_mode_names_the_cause(run_course, tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    message = run_course("download", "1", "--to", tmp_path / "offline").exit_code
    assert message.startswith(f"Error: Could not load {MODELS['causal_small']!r}")
    assert "HF_HUB_OFFLINE" in message


@pytest.mark.benchmark_data
def test_saved_benchmarks_load_like_the_originals(run_course, source, tmp_path, monkeypatch):
    names = ["reviews", "entailment", "support"]
    originals = [load_task(name, benchmark=True)["test"].to_dict() for name in names]
    write_files(source, {LESSON_1: build_lesson()})
    assert run_course("download", "1", "--to", tmp_path / "offline", "--benchmarks").exit_code == 0
    monkeypatch.setenv(
        "COURSE_DATA_DIR", build_offline_environment(tmp_path / "offline")["COURSE_DATA_DIR"]
    )
    assert [load_task(name, benchmark=True)["test"].to_dict() for name in names] == originals


def test_cpu_wheels_take_only_torch_from_its_own_index(monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    torch, rest = wheels.build_wheel_commands("file:///course", cpu=True)
    assert torch[-4:] == ["--no-deps", "--index-url", wheels.CPU_INDEX_URL, "torch"]
    assert rest[-3:] == ["--find-links", ".", "lm-classifier-course[lab] @ file:///course"]


def test_wheels_of_a_git_install_come_from_the_same_commit(monkeypatch):
    record = {"url": "file:///course", "vcs_info": {"vcs": "git", "commit_id": "abc"}}
    installed = SimpleNamespace(read_text=lambda _: json.dumps(record))
    monkeypatch.setattr(wheels, "distribution", lambda _: installed)
    assert wheels.get_install_url() == "git+file:///course@abc"


@pytest.mark.parametrize(("offline", "severity"), [(False, "note"), (True, "PROBLEM")])
def test_a_missing_model_is_a_problem_only_offline(
    run_course, tmp_path, monkeypatch, offline, severity
):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", offline)
    result = run_course("check", "2")
    assert result.exit_code == int(offline)
    lines = result.stdout.splitlines()
    (line_index,) = [number for number, line in enumerate(lines) if MODELS["masked"] in line]
    assert lines[line_index].startswith(severity)
    assert "course download 02" in lines[line_index + 1]


def test_check_gives_remedies_for_unsupported_versions_and_low_memory(run_course, monkeypatch):
    installed = check.version
    monkeypatch.setattr(check, "version", lambda n: "4.0" if n == "transformers" else installed(n))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=2e9, available=1e9))
    result = run_course("check")
    assert result.exit_code == 1
    assert "PROBLEM transformers 4.0 is not supported" in result.stdout
    assert 'pip install "transformers' in result.stdout
    assert "PROBLEM Memory: 1.0 GB free of 2.0 GB" in result.stdout


def test_lab_rejects_invalid_directories(run_course, source, tmp_path):
    assert "course copy" in run_course("lab", tmp_path / "nowhere").exit_code
    assert "course download" in run_course("lab", source, "--offline", tmp_path).exit_code


@pytest.mark.slow
def test_lab_serves_figures_with_token_auth_and_the_offline_environment(source, tmp_path):
    (tmp_path / "models").mkdir()
    executable = Path(sysconfig.get_path("scripts")) / "course"
    command = [
        executable,
        "lab",
        source,
        "--offline",
        tmp_path,
        "--",
        "--no-browser",
        "--allow-root",
    ]
    jupyter_environment = {
        "JUPYTER_CONFIG_DIR": str(tmp_path),
        "JUPYTER_RUNTIME_DIR": str(tmp_path),
    }
    with psutil.Popen(
        command, env=os.environ | jupyter_environment, stderr=subprocess.PIPE, text=True
    ) as lab:
        try:
            matches = (
                re.search(r"(http://localhost:\d+)(\S*)\?(token=\w+)", s) for s in lab.stderr
            )
            base_url, page, token = next(filter(None, matches)).groups()
            assert page == f"/lab/tree/{LESSON_1}"
            # The URL is printed just before the port opens.
            while not any(child.net_connections() for child in lab.children(recursive=True)):
                assert lab.poll() is None
                time.sleep(0.1)
            figure = f"{base_url}/api/contents/figures/results/sweep.json"
            opener = build_opener(ProxyHandler({}))
            with opener.open(f"{figure}?{token}") as response:
                assert json.load(response)["content"] == "{}"
            with pytest.raises(HTTPError, match="403"):
                opener.open(figure)
            environments = [child.environ() for child in lab.children(recursive=True)]
            expected = build_offline_environment(tmp_path).items()
            assert any(expected <= actual.items() for actual in environments)
        finally:
            for process in [*lab.children(recursive=True), lab]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()


@pytest.mark.slow
def test_copy_succeeds_if_the_console_cannot_encode_the_path(tmp_path):
    course = Path(sysconfig.get_path("scripts")) / "course"
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    subprocess.run([course, "copy", "课程"], cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / "课程" / "notebooks" / REAL_LESSONS[0].name).is_file()


@pytest.mark.parametrize(
    ("version", "installer", "expected"),
    [
        ("2.13.0", "pip", "--no-deps torch==2.13.0"),
        ("2.13.0+cpu", "pip", "==2.13.0+cpu --index-url https://download.pytorch.org/whl/cpu"),
        ("2.13.0", "conda", "conda install --force-reinstall pytorch"),
    ],
)
def test_torch_repair_keeps_the_version_and_build(monkeypatch, version, installer, expected):
    package = SimpleNamespace(version=version, read_text=lambda _: installer)
    monkeypatch.setattr(check, "distribution", lambda _: package)
    assert check.suggest_torch_repair().endswith(expected)
