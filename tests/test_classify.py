"""`course classify`, compared with the classifier's own predictions on what `load_file` reads."""

import json
import shutil
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from oracle import BYTE_MASKED, TEMPLATE, VERBALIZER, build_tiny_masked
from typer.testing import CliRunner

from course_lib import MODELS, PromptClassifier, load_file, save_classifier
from course_lib.cli import classify_job
from course_lib.cli.app import app
from course_lib.cli.classify_checkpoint import Checkpoint
from course_lib.data import writers
from course_lib.fast import kernels

TEXTS = [f"Review {index}: {'good ' * (index % 7)}".strip() for index in range(300)]
# The process kills itself, so that the kill falls between two known batches.
KILL_IN_SECOND_BATCH = """
import os, signal
from course_lib import PromptClassifier
from course_lib.cli.app import main
predict_proba, calls = PromptClassifier.predict_proba, []
def predict_or_kill(self, X):
    if calls:
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
    calls.append(X)
    return predict_proba(self, X)
PromptClassifier.predict_proba = predict_or_kill
main()
"""


@pytest.fixture(scope="module")
def clf():
    return PromptClassifier(build_tiny_masked(BYTE_MASKED), TEMPLATE, VERBALIZER).fit(TEXTS[:2])


@pytest.fixture(autouse=True)
def working_directory(clf, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_classifier(clf, "clf")
    pd.DataFrame({"text": TEXTS}).to_csv("in.csv")


@pytest.fixture
def predicted_texts(monkeypatch):
    """The texts that reach the classifier. It fails on a text that starts with "invalid"."""
    texts, predict_proba = [], PromptClassifier.predict_proba

    def record_texts(self, X):
        if any(example["text"].startswith("invalid") for example in X):
            raise ValueError("This text is invalid.")
        texts.extend(example["text"] for example in X)
        return predict_proba(self, X)

    monkeypatch.setattr(PromptClassifier, "predict_proba", record_texts)
    return texts


def run_classify(*arguments):
    return CliRunner().invoke(app, ["classify", *arguments], catch_exceptions=False).output


def read_json_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def interrupt_after_first_batch(monkeypatch):
    save_results = Checkpoint.save_results

    def save_and_interrupt(*arguments):
        save_results(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "save_results", save_and_interrupt)
        run_classify("clf", "in.csv", "out.jsonl")


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet", ".xlsx"])
def test_output_has_each_column_the_source_row_and_the_predictions(clf, tmp_path, suffix):
    content = 'Inbox\n\nRef;Message\n007;None\n\n008;\n009;"=1+1\ncafé"\n010;Great\n'
    (tmp_path / "in.csv").write_text(content, encoding="cp1252")
    options = ["--text-column", "message", "--encoding", "cp1252"]
    summary = run_classify("clf", "in.csv", f"out{suffix}", *options)

    output = load_file(f"out{suffix}", text_column="Message").to_dict()
    assert list(output)[2:] == ["prediction", "P(negative)", "P(positive)", "source_row", "error"]
    assert output["Ref"] == ["007", "008", "009", "010"]
    assert output["text"] == ["None", "", "=1+1\ncafé", "Great"]
    assert output["source_row"] == ["4", "6", "7", "9"]
    assert output["error"] == [None, "The text is empty.", None, None]
    assert output["prediction"].pop(1) is output["P(positive)"].pop(1) is None
    texts = list(filter(None, output["text"]))
    assert output["prediction"] == clf.predict(texts).tolist()
    actual = np.array(output["P(positive)"], dtype=float)
    np.testing.assert_allclose(actual, clf.predict_proba(texts)[:, 1], atol=1e-5)
    assert "Not classified: 1." in summary
    assert {path.name for path in tmp_path.iterdir()} == {"clf", "in.csv", f"out{suffix}"}


@pytest.mark.parametrize(("row_group_bytes", "expected_count"), [(1, 3), (10_000_000, 1)])
def test_parquet_batches_are_combined_into_row_groups(monkeypatch, row_group_bytes, expected_count):
    monkeypatch.setattr(writers, "ROW_GROUP_BYTES", row_group_bytes)
    run_classify("clf", "in.csv", "out.parquet")
    assert pq.read_metadata("out.parquet").num_row_groups == expected_count
    assert pq.read_table("out.parquet")["text"].to_pylist() == TEXTS


@pytest.mark.slow
def test_a_killed_run_resumes_and_gives_the_same_output(tmp_path, predicted_texts):
    arguments = ["clf", "in.csv", "out.xlsx"]
    command = [sys.executable, "-c", KILL_IN_SECOND_BATCH, "classify", *arguments]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode in (-9, 15), process.stderr
    assert not (tmp_path / "out.xlsx").exists()

    assert "Resuming" in run_classify(*arguments)
    assert predicted_texts == TEXTS[classify_job.MAX_BATCH_ROWS :]
    run_classify("clf", "in.csv", "expected.xlsx")
    pd.testing.assert_frame_equal(
        *(pd.read_excel(name, engine="openpyxl") for name in ("out.xlsx", "expected.xlsx")),
        check_exact=True,
    )
    assert {path.name for path in tmp_path.iterdir()} == {*arguments, "expected.xlsx"}


def test_the_output_does_not_depend_on_kernel_timings(tmp_path, monkeypatch):
    model_id = MODELS["causal_small"]  # A tiny model's products are too small to be timed.
    save_classifier(PromptClassifier(model_id, TEMPLATE, VERBALIZER).fit(TEXTS[:2]), "real")
    pd.DataFrame({"text": TEXTS[:20]}).to_csv("short.csv")
    outputs = set()
    for kernel in kernels.find_usable_kernels():
        ranking = Mock(return_value=(kernel, "default"))
        monkeypatch.setattr(kernels, "rank_kernels", ranking)
        run_classify("real", "short.csv", f"{kernel}.jsonl")
        outputs.add((tmp_path / f"{kernel}.jsonl").read_bytes())
    assert len(outputs) == 1


@pytest.mark.parametrize("changed", ["input", "classifier", "options"])
def test_a_run_never_resumes_after_a_change(clf, tmp_path, monkeypatch, changed):
    interrupt_after_first_batch(monkeypatch)
    if changed == "input":
        pd.DataFrame({"text": TEXTS[::-1]}).to_csv("in.csv")
    if changed == "classifier":
        shutil.rmtree("clf")
        save_classifier(PromptClassifier(clf.model, "{text} {label}", VERBALIZER).fit(["a"]), "clf")
    options = ["--no-quoted"] if changed == "options" else []
    with pytest.raises(ValueError, match=f"the {changed} changed.*out.jsonl.checkpoint"):
        run_classify("clf", "in.csv", "out.jsonl", *options)
    assert (tmp_path / "out.jsonl.checkpoint").exists()
    assert not (tmp_path / "out.jsonl").exists()


def test_an_input_that_changes_during_the_run_gives_no_output(tmp_path, monkeypatch):
    create_output = classify_job._create_output

    def edit_input(*arguments):
        pd.DataFrame({"text": TEXTS[::-1]}).to_csv("in.csv")
        return create_output(*arguments)

    monkeypatch.setattr(classify_job, "_create_output", edit_input)
    with pytest.raises(ValueError, match="changed while it was read"):
        run_classify("clf", "in.csv", "out.jsonl")
    assert {path.name for path in tmp_path.iterdir()} == {"clf", "in.csv"}


@pytest.mark.parametrize("name", ["out.jsonl", "out.jsonl.checkpoint"])
def test_an_existing_file_is_not_overwritten(tmp_path, name):
    (tmp_path / name).write_text("my notes")
    with pytest.raises((FileExistsError, ValueError), match=name):
        run_classify("clf", "in.csv", "out.jsonl")
    assert (tmp_path / name).read_text() == "my notes"


def test_two_runs_cannot_share_an_output(tmp_path):
    checkpoint = Checkpoint(tmp_path / "out.jsonl.checkpoint", {})
    with pytest.raises(ValueError, match="Another `course classify`"):
        run_classify("clf", "in.csv", "out.jsonl")
    checkpoint.close(delete=True)


def test_a_failing_row_is_flagged_but_a_failing_classifier_stops(tmp_path, predicted_texts):
    (tmp_path / "a.txt").write_text("good\ninvalid\nbad\n")
    run_classify("clf", "a.txt", "a.jsonl")
    records = read_json_lines(tmp_path / "a.jsonl")
    assert [record["error"] for record in records] == [None, "This text is invalid.", None]
    assert [record["prediction"] is None for record in records] == [False, True, False]

    (tmp_path / "b.txt").write_text("invalid 1\ninvalid 2\n")
    with pytest.raises(ValueError, match="This text is invalid"):
        run_classify("clf", "b.txt", "b.jsonl")
    assert not list(tmp_path.glob("b.jsonl*"))


@pytest.mark.parametrize(
    ("content", "output", "message"),
    [
        ("Message\na\n", "out.jsonl", '--text-column "..."'),
        ('text\n"a\n', "out.jsonl", "pass --no-quoted"),
        ("text,id\na,1\nb\n", "out.jsonl", "pass --pad-rows if"),
        ("text\na\n", "out.csv", "formula"),
        ("text\n" + "a" * 40_000, "out.xlsx", "longer than the 32,767"),
    ],
    ids=["heading", "quote", "short row", "suffix", "long cell"],
)
def test_bad_input_is_refused_before_any_prediction(
    tmp_path, predicted_texts, content, output, message
):
    (tmp_path / "in.csv").write_text(content)
    with pytest.raises(ValueError, match=message):
        run_classify("clf", "in.csv", output)
    assert not predicted_texts


def test_each_template_field_is_read_from_its_column(clf, tmp_path):
    template = "{premise}? {label}, {hypothesis}"
    examples = [{"premise": "It rains", "hypothesis": "it is wet"}]
    pair_clf = PromptClassifier(clf.model, template, {0: ["terrible"], 1: ["great"]}).fit(examples)
    save_classifier(pair_clf, "pair")
    (tmp_path / "in.csv").write_text("Hypothesis,Premise\nit is wet,It rains\n")
    run_classify("pair", "in.csv", "out.jsonl")
    [record] = read_json_lines(tmp_path / "out.jsonl")
    assert record["P(1)"] == pytest.approx(pair_clf.predict_proba(examples)[0, 1], abs=1e-5)
    assert record["prediction"] == pair_clf.predict(examples)[0]
