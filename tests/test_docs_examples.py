"""The Python examples, `course` commands and script paths in README.md and docs/ are valid.

Each Python block runs alone, in an empty namespace. A trailing comment that is a Python literal
gives the expected value of its expression. `RESULT_CHECKS` asserts what the prose states.
"""

import ast
import io
import re
import shlex
import shutil
import tokenize
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from typer.main import get_command

from course_lib import load_file, sample
from course_lib.cli.app import app

ROOT = Path(__file__).resolve().parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
FENCED_BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
SCRIPT_PATH = re.compile(r"(?<![\w/.])(?:benchmarks|figures|hub|tests|tools)/[\w/]+\.py\b")


def extract_python_examples():
    """Map "page:number" to the source of each Python block, numbered from 1 in each page."""
    examples = {}
    for page, text in PAGES.items():
        blocks = [source for language, source in FENCED_BLOCK.findall(text) if language == "python"]
        examples |= {f"{page}:{number}": source for number, source in enumerate(blocks, 1)}
    return examples


def extract_course_commands():
    """Return each `course ...` line of a fenced block or inline code span."""
    lines = []
    for text in PAGES.values():
        for _, source in FENCED_BLOCK.findall(text):
            lines += source.replace("\\\n", " ").splitlines()
        lines += re.findall(r"`([^`]+)`", FENCED_BLOCK.sub("", text))
    commands = {" ".join(line.split()) for line in lines if line.strip().startswith("course ")}
    return sorted(commands - {"course COMMAND --help"})


def extract_literal_comments(source):
    """Map line numbers to the values of comments that are Python literals."""
    values = {}
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        if token.type == tokenize.COMMENT:
            with suppress(SyntaxError, ValueError):
                values[token.start[0]] = ast.literal_eval(token.string.removeprefix("#").strip())
    return values


def run_example(source, name):
    """Run `source`, and return its namespace and the values of its top-level expressions."""
    expected_by_line = extract_literal_comments(source)
    namespace, values = {}, []
    for statement in ast.parse(source).body:
        if not isinstance(statement, ast.Expr):
            exec(compile(ast.Module([statement], []), name, "exec"), namespace)
            continue
        values.append(eval(compile(ast.Expression(statement.value), name, "eval"), namespace))
        if statement.end_lineno in expected_by_line:
            actual = np.asarray(values[-1]).tolist()
            assert actual == expected_by_line[statement.end_lineno], ast.unparse(statement)
    return namespace, values


def check_calibrated_classifier(namespace, values):
    prediction, accuracy = values
    assert prediction.tolist() == ["negative"]
    assert accuracy > 0.7


def check_balanced_sample(namespace, values):
    examples, sst2 = namespace["examples"], namespace["sst2"]
    assert sst2["test"].column_names == namespace["reviews"]["test"].column_names
    assert Counter(examples["label"]) == {"negative": 50, "positive": 50}
    assert examples.to_list() == sample(sst2["test"], 100).to_list()


def check_exported_predictions(namespace, values):
    exported, data = load_file(values[-1]), namespace["data"]
    assert list(exported["text"]) == list(data["text"])
    probability_columns = [f"P({name})" for name in namespace["words"]]
    assert exported.column_names[len(data.column_names) :] == ["prediction", *probability_columns]


def check_pretrained_gpt(namespace, values):
    bpe = namespace["bpe"]
    held_out_ids = bpe.encode(namespace["topics"]["debugger"])
    # A uniform distribution has a perplexity equal to the vocabulary size.
    assert namespace["perplexity"](namespace["gpt"], held_out_ids) < len(bpe)


def check_fine_tuned_gpt(namespace, values):
    labels = list(namespace["reviews"]["test"]["label"])
    assert np.mean(np.asarray(values[-1]) == labels) > 0.6


def check_reloaded_classifier(namespace, values):
    assert values[-1] > 0.7


RESULT_CHECKS = {
    "docs/classifier.md:1": check_calibrated_classifier,
    "docs/data.md:1": check_balanced_sample,
    "docs/files.md:1": check_exported_predictions,
    "docs/gpt.md:1": check_pretrained_gpt,
    "docs/gpt.md:2": check_fine_tuned_gpt,
    "docs/training.md:1": check_reloaded_classifier,
}
EXAMPLES = extract_python_examples()


def select_marks(name):
    marks = [] if name.startswith("README.md") else [pytest.mark.slow]
    if "benchmark=True" in EXAMPLES[name]:
        marks.append(pytest.mark.benchmark_data)
    return marks


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "notebooks" / "data", tmp_path / "notebooks" / "data")
    monkeypatch.chdir(tmp_path)
    yield
    shutil.rmtree(tmp_path / "my-work", ignore_errors=True)  # A saved model takes 500 MB.


@pytest.mark.usefixtures("working_directory")
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=select_marks(name)) for name in EXAMPLES]
)
def test_python_example_runs_and_gives_the_stated_result(name):
    namespace, values = run_example(EXAMPLES[name], name)
    if name in RESULT_CHECKS:
        RESULT_CHECKS[name](namespace, values)


def test_every_result_check_matches_an_example():
    assert set(RESULT_CHECKS) <= set(EXAMPLES)


def test_wrong_literal_comment_fails_its_example():
    with pytest.raises(AssertionError, match="sorted"):
        run_example("sorted('ba')  # ['b', 'a']", "example")


@pytest.mark.parametrize("command_line", extract_course_commands())
def test_course_command_parses(command_line):
    _, name, *arguments = shlex.split(command_line, comments=True)
    commands = get_command(app).commands
    assert name in commands
    if arguments:  # Prose also mentions commands by name alone.
        commands[name].make_context(name, arguments)


@pytest.mark.parametrize("path", sorted(set(SCRIPT_PATH.findall("\n".join(PAGES.values())))))
def test_script_path_exists(path):
    assert (ROOT / path).is_file()
