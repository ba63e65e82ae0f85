"""Saved directories and pickles. `test_stored_formats.py` covers those of earlier versions."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracle import (
    BYTE_CAUSAL,
    BYTE_MASKED,
    LABELS,
    REVIEWS,
    TEMPLATE,
    TEXTS,
    VERBALIZER,
    assert_close,
    build_tiny_causal,
    build_tiny_model,
    copy_pair,
    save_pair,
)
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from course_lib import PromptClassifier, load_classifier, save_classifier
from course_lib.training import HeadClassifier, fine_tune

EXAMPLES = pd.DataFrame(
    {
        "text": [f"Review number {index:02}." for index in range(12)],
        "email": [f"reader{index}@example.com" for index in range(12)],
        "label": ["negative", "positive"] * 6,
    }
)


@pytest.fixture
def pair():
    return copy_pair(build_tiny_causal(BYTE_CAUSAL))


@pytest.fixture
def clf(pair):
    clf = PromptClassifier(pair, TEMPLATE, VERBALIZER, shots=2, calibration="log_mean")
    return clf.fit(EXAMPLES, EXAMPLES["label"])


@pytest.fixture
def directory(clf, tmp_path):
    save_classifier(clf, tmp_path / "saved")
    return tmp_path / "saved"


@pytest.fixture(params=["directory", "pickle"])
def round_trip(request, tmp_path):
    """A function that saves a classifier and loads it again."""

    def save_and_load(clf):
        if request.param == "pickle":
            return pickle.loads(pickle.dumps(clf))
        directory = tmp_path / "new parent" / str(len(list(tmp_path.rglob("classifier.json"))))
        save_classifier(clf, directory)
        return load_classifier(directory)

    return save_and_load


def edit_manifest(directory, **changes):
    path = directory / "classifier.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes), encoding="utf-8")


@pytest.mark.slow
def test_another_process_gives_the_same_predictions(pair, tmp_path):
    clf = PromptClassifier(
        save_pair(pair, tmp_path / "model"),
        TEMPLATE,
        {"negative": {"terrible", "bad", "poor"}, "positive": ("great",)},
        shots=4,
        calibration="prior",
        class_prior={"negative": 0.3, "positive": 0.7},
        random_state=np.random.RandomState(0),
    ).fit(EXAMPLES, EXAMPLES["label"])
    save_classifier(clf, tmp_path / "saved")
    (tmp_path / "clf.pkl").write_bytes(pickle.dumps(clf))
    code = f"""
import json, pathlib, pickle, course_lib
directory = pathlib.Path({str(tmp_path)!r})
unpickled = pickle.loads((directory / "clf.pkl").read_bytes())
for clf in course_lib.load_classifier(directory / "saved"), unpickled:
    print(json.dumps(clf.predict_proba({TEXTS!a}).tolist()))
"""
    lines = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert_close([json.loads(line) for line in lines], [clf.predict_proba(TEXTS)] * 2)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"calibration": "content_free"},
        {"shots": np.int64(2), "random_state": None},
        {"calibration": "prior", "instruction": "Jugé 🎬", "per_token": True},
        {"class_prior": pd.Series({2: 30, 10: 10}), "combine": "mean"},
    ],
    ids=lambda params: "-".join(params),
)
def test_loaded_classifier_gives_the_same_predictions(pair, params, round_trip):
    clf = PromptClassifier(pair, TEMPLATE, {np.int64(2): "terrible", 10: {"great"}}, **params)
    loaded = round_trip(round_trip(clf.fit(REVIEWS, [2, 10] * 4)))
    assert_close(loaded.predict_proba(TEXTS), clf.predict_proba(TEXTS))
    assert loaded.predict(TEXTS).tolist() == clf.predict(TEXTS).tolist()
    assert loaded.prompt("Hi") == clf.prompt("Hi")


@pytest.mark.parametrize(("model_type", "role"), [("roberta", BYTE_MASKED), ("gpt2", BYTE_CAUSAL)])
def test_loaded_trained_classifier_gives_the_same_predictions(model_type, role, round_trip):
    pair, settings = build_tiny_model(model_type, role), {"epochs": 2, "learning_rate": 1e-2}
    tuned = fine_tune(PromptClassifier(pair, TEMPLATE, VERBALIZER), REVIEWS, LABELS, **settings)
    tuned.set_params(calibration="prior").fit(REVIEWS)
    for clf in (tuned, HeadClassifier(pair, **settings).fit(REVIEWS, LABELS)):
        loaded = round_trip(clf)
        assert_close(loaded.predict_proba(TEXTS), clf.predict_proba(TEXTS))
        assert loaded.predict(TEXTS).tolist() == clf.predict(TEXTS).tolist()
        assert loaded.losses_ == clf.losses_


def test_head_classifier_is_saved_without_its_source_model(pair, tmp_path, round_trip):
    clf = HeadClassifier(save_pair(pair, tmp_path / "model"), epochs=1).fit(REVIEWS, LABELS)
    shutil.rmtree(tmp_path / "model")
    assert_close(round_trip(clf).predict_proba(TEXTS), clf.predict_proba(TEXTS))


def test_only_the_demonstrations_template_fields_are_stored(clf, directory):
    demonstrated = [text for text in EXAMPLES["text"] if text in clf.prompt("Hi")]
    assert len(demonstrated) == 2
    for content in (pickle.dumps(clf), b"".join(path.read_bytes() for path in directory.iterdir())):
        assert [text for text in EXAMPLES["text"] if text.encode() in content] == demonstrated
        assert b"email" not in content and b"example.com" not in content


def test_head_classifier_stores_no_text(pair, tmp_path):
    clf = HeadClassifier(pair, epochs=1).fit(EXAMPLES, EXAMPLES["label"])
    save_classifier(clf, tmp_path / "saved")
    for content in (pickle.dumps(clf), *map(Path.read_bytes, (tmp_path / "saved").iterdir())):
        assert b"Review number" not in content and b"example.com" not in content


def test_pickle_of_a_named_model_holds_no_weights(clf, tmp_path):
    clf.set_params(model=save_pair(clf.model, tmp_path))
    assert len(pickle.dumps(clf)) < 2000


def test_parameter_changed_after_fit_is_applied_before_saving(clf, round_trip):
    loaded = round_trip(clf.set_params(shots=4, instruction="Judge."))
    expected = clone(clf).fit(EXAMPLES, EXAMPLES["label"]).predict_proba(TEXTS)
    assert_close(loaded.predict_proba(TEXTS), expected)


@pytest.mark.parametrize(
    "change",
    [
        {"shots": 4},
        {"shots": 0},
        {"random_state": 1},
        {"calibration": "prior"},
        {"instruction": "Judge."},
        {"verbalizer": {"negative": "bad", "positive": "good"}},
        {"template": "{email}: {text} So {label}", "calibration": None},
    ],
    ids=str,
)
def test_change_that_needs_the_examples_raises_after_loading(clf, change, round_trip):
    loaded = round_trip(clf).set_params(**change)
    with pytest.raises(NotFittedError, match="call fit"):
        loaded.predict(EXAMPLES)
    expected = clf.set_params(**change).predict_proba(EXAMPLES)
    assert_close(loaded.fit(EXAMPLES, EXAMPLES["label"]).predict_proba(EXAMPLES), expected)


@pytest.mark.parametrize(
    "change",
    [
        {"class_prior": {"negative": 0.9, "positive": 0.1}},
        {"calibration": "content_free"},
        {"calibration": None, "shots": 0},
        {"calibration": None, "template": "Q: {text} A: {label}", "instruction": "Judge."},
        {"calibration": None, "verbalizer": {"negative": "rain", "positive": "sun"}},
    ],
    ids="-".join,
)
def test_other_change_takes_effect_after_loading_and_can_be_reverted(clf, change, round_trip):
    loaded, before = round_trip(clf), clf.predict_proba(TEXTS)
    original_params = {name: getattr(clf, name) for name in change}
    expected = clf.set_params(**change).predict_proba(TEXTS)
    assert np.abs(expected - before).max() > 1e-3
    assert_close(loaded.set_params(**change).predict_proba(TEXTS), expected)
    assert_close(loaded.set_params(**original_params).predict_proba(TEXTS), before)


def test_changed_weights_invalidate_a_loaded_bias(clf, round_trip):
    loaded = round_trip(clf)
    loaded.model[0].transformer.ln_f.weight.data *= 2
    with pytest.raises(NotFittedError, match="weights change"):
        loaded.predict(TEXTS)


def test_unfitted_classifier_is_not_saved(clf, tmp_path):
    for unfitted in (clone(clf), HeadClassifier(clf.model)):
        with pytest.raises(NotFittedError):
            save_classifier(unfitted, tmp_path / "saved")
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(os.name == "nt", reason="checks POSIX file modes")
def test_files_have_the_default_mode(directory, tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "directory").mkdir()
    assert {path.stat().st_mode for path in directory.iterdir()} == {
        (tmp_path / "file").stat().st_mode
    }
    assert directory.stat().st_mode == (tmp_path / "directory").stat().st_mode


@pytest.mark.parametrize("in_place", [False, True])
def test_loaded_classifier_is_unaffected_by_a_later_save(clf, directory, in_place, tmp_path):
    loaded, expected = load_classifier(directory), clf.predict_proba(TEXTS)
    clf.model[0].transformer.ln_f.weight.data *= -2
    if in_place:
        save_classifier(clf, tmp_path / "other")
        shutil.copytree(tmp_path / "other", directory, dirs_exist_ok=True)
    else:
        shutil.rmtree(directory)
        save_classifier(clf, directory)
    assert_close(loaded.predict_proba(TEXTS), expected)
    assert_close(load_classifier(directory).predict_proba(TEXTS), clf.predict_proba(TEXTS))
    assert np.abs(clf.predict_proba(TEXTS) - expected).max() > 0.01


def test_existing_directory_is_never_overwritten(clf, directory):
    with pytest.raises(FileExistsError, match="exists already"):
        save_classifier(clf, directory)


def test_failed_save_leaves_nothing(clf, tmp_path, monkeypatch):
    def raise_disk_full(directory):
        raise OSError("No space left on device")

    monkeypatch.setattr(clf.model[1], "save_pretrained", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        save_classifier(clf, tmp_path / "saved")
    assert not list(tmp_path.iterdir())


def test_next_save_removes_what_a_killed_save_left(clf, tmp_path):
    code = f"""
import os, pathlib
from course_lib.atomic import stage_output
with stage_output(pathlib.Path({str(tmp_path / "saved")!r})) as path:
    path.mkdir()
    os._exit(0)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    (leftover,) = tmp_path.iterdir()
    assert leftover.name != "saved"
    save_classifier(clf, tmp_path / "saved")
    assert list(tmp_path.iterdir()) == [tmp_path / "saved"]


@pytest.mark.parametrize(
    "filename",
    ["classifier.json", "config.json", "model.safetensors", "state.safetensors", "tokenizer.json"],
)
def test_error_names_a_truncated_or_missing_file(pair, filename, tmp_path):
    save_classifier(HeadClassifier(pair, epochs=1).fit(REVIEWS, LABELS), tmp_path / "saved")
    path = tmp_path / "saved" / filename
    os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(ValueError, match=f"{filename} is damaged or incomplete"):
        load_classifier(path.parent)
    path.unlink()
    with pytest.raises(FileNotFoundError, match=filename):
        load_classifier(path.parent)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 3}, "format version 3.*up to version 2: upgrade"),
        ({"estimator": "FutureClassifier"}, "FutureClassifier.*upgrade"),
        ({"params": {"future_option": 1}}, "future_option.*upgrade"),
    ],
)
def test_error_names_a_manifest_from_a_newer_version(directory, changes, message):
    edit_manifest(directory, **changes)
    with pytest.raises(ValueError, match=f"classifier.json.*{message}"):
        load_classifier(directory)
