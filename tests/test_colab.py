"""The lessons' first cell, with mocks of the `google.colab` module and of pip."""

import json
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_markdown_cell, new_notebook

from tools import colab

ROOT = Path(__file__).resolve().parents[1]
REPOSITORY_URL = "https://example.org/course.git@v1"
WHEEL_FILENAME = "lm_classifier_course-0.1.0-py3-none-any.whl"
MOCK_COLAB = """\
import os, pathlib, sys, types
files = types.SimpleNamespace(upload=lambda: pathlib.Path(os.environ["UPLOAD"]).touch())
sys.modules["google.colab"] = types.SimpleNamespace(files=files)
"""
MOCK_PIP = """\
import json, os, sys
json.dump(sys.argv[1:], open("pip.json", "w"))
sys.exit(os.getenv("PIP_FAILS_WITH"))
"""


def build_first_cell(monkeypatch, repository):
    monkeypatch.setattr(colab, "REPOSITORY", repository)
    return colab.stamp(new_notebook()).cells[0].source


def run_cell(code, directory, on_colab=True, **variables):
    (directory / "pip.py").write_text(MOCK_PIP, encoding="utf-8")
    command = [sys.executable, "-c", (MOCK_COLAB if on_colab else "") + code]
    environment = os.environ | variables
    return subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)


def test_cell_is_inserted_once_and_uses_the_repository_url(monkeypatch):
    notebook = colab.stamp(new_notebook(cells=[new_markdown_cell("# Title")]))
    monkeypatch.setattr(colab, "REPOSITORY", REPOSITORY_URL)
    cell, title = colab.stamp(notebook).cells
    nbformat.validate(notebook)
    assert REPOSITORY_URL in cell.source
    assert "colab" in cell.metadata.tags
    assert title.source == "# Title"


@pytest.mark.parametrize("url", ["example.org/course", "https://a b", 'https://a"; b'])
def test_malformed_url_is_rejected(monkeypatch, url):
    with pytest.raises(ValueError, match="should look like"):
        build_first_cell(monkeypatch, url)


def test_cell_has_no_effect_outside_colab(monkeypatch, tmp_path):
    result = run_cell(build_first_cell(monkeypatch, REPOSITORY_URL), tmp_path, on_colab=False)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    assert [path.name for path in tmp_path.iterdir()] == ["pip.py"]


def test_upload_of_another_file_raises_before_installing(monkeypatch, tmp_path):
    result = run_cell(build_first_cell(monkeypatch, ""), tmp_path, UPLOAD="notes.txt")
    assert "No file named lm_classifier_course" in result.stderr.splitlines()[-1]
    assert not (tmp_path / "pip.json").exists()


@pytest.mark.parametrize("url", ["", f"https://example.org/{WHEEL_FILENAME}"])
@pytest.mark.slow
def test_cell_installs_a_wheel_by_upload_or_url(monkeypatch, tmp_path, url):
    result = run_cell(build_first_cell(monkeypatch, url), tmp_path, UPLOAD=WHEEL_FILENAME)
    assert result.returncode == 0, result.stderr
    pip_arguments = json.loads((tmp_path / "pip.json").read_text(encoding="utf-8"))
    assert pip_arguments[1] == (url or WHEEL_FILENAME)


@pytest.mark.slow
def test_cell_pins_torch_and_changes_directory_to_a_course_copy(monkeypatch, tmp_path):
    cell = build_first_cell(monkeypatch, REPOSITORY_URL)
    script = f"{cell}\n{cell}\nimport os; print(os.getcwd())"
    result = run_cell(script, tmp_path, PYTHONPATH=str(tmp_path))
    assert Path(result.stdout.splitlines()[-1]) == tmp_path.resolve() / "course" / "notebooks"
    pip_arguments = json.loads((tmp_path / "pip.json").read_text(encoding="utf-8"))
    assert pip_arguments == ["install", f"git+{REPOSITORY_URL}", f"torch=={version('torch')}"]
    for path in [*ROOT.glob("figures/results/*.json"), *ROOT.glob("notebooks/data/*")]:
        assert (tmp_path / "course" / path.relative_to(ROOT)).exists()


def test_a_failed_install_shows_pips_message(monkeypatch, tmp_path):
    result = run_cell(
        build_first_cell(monkeypatch, REPOSITORY_URL), tmp_path, PIP_FAILS_WITH="No such repository"
    )
    assert result.stderr.rstrip().endswith("AssertionError: No such repository")


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_every_lesson_begins_with_the_current_cell(path):
    expected = colab.stamp(new_notebook()).cells[0].source
    assert nbformat.read(path, as_version=4).cells[0].source == expected, "run tools/colab.py"
