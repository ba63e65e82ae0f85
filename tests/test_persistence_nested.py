"""Saving estimators that hold an encoder or other estimators."""

import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
import transformers as hf
from oracle import LABELS, REVIEWS, TEXTS

from course_lib import (
    MODELS,
    AutoClassifier,
    EmbeddingClassifier,
    MultiLabelClassifier,
    NLIClassifier,
    load_classifier,
    save_classifier,
)
from course_lib.models.checkpoints import read_tokenizer
from course_lib.models.hub import find_model_directory
from course_lib.models.registry import REVISIONS

CLASSES = ["negative", "positive"]
EMBEDDING = MODELS["embedding_small"]
PREDICT_SCRIPT = """
import pickle, sys
from pathlib import Path
import numpy as np
from course_lib import load_classifier

for path in list(Path(sys.argv[1]).iterdir()):
    clf = load_classifier(path) if path.is_dir() else pickle.loads(path.read_bytes())
    np.save(f"{path}.npy", clf.predict_proba(sys.argv[2:]))
"""


def read_manifest(directory):
    return json.loads((directory / "classifier.json").read_bytes())


def create_local_classifier(kind, directory):
    if kind == "embedding":
        shutil.copytree(find_model_directory(EMBEDDING, required_file="modules.json"), directory)
        return EmbeddingClassifier(CLASSES, model=directory)
    tokenizer = read_tokenizer(MODELS["nli_small"])
    config = hf.RobertaConfig(
        vocab_size=len(tokenizer),
        hidden_size=8,
        num_hidden_layers=1,
        num_attention_heads=1,
        initializer_range=1.0,
        id2label={0: "contradiction", 1: "entailment"},
    )
    hf.RobertaForSequenceClassification(config).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return NLIClassifier(CLASSES, model=directory)


@pytest.mark.parametrize(
    "clf",
    [
        EmbeddingClassifier(CLASSES, model=EMBEDDING),
        NLIClassifier(CLASSES, model=MODELS["nli_small"]),
    ],
    ids=["embedding", "nli"],
)
def test_hub_encoder_is_stored_as_its_id_and_revision(clf, tmp_path):
    save_classifier(clf.fit(REVIEWS, LABELS), tmp_path / "saved")
    reference = read_manifest(tmp_path / "saved")["hub_model"]
    assert reference == {"id": clf.model, "revision": REVISIONS[clf.model]}
    assert sum(path.stat().st_size for path in tmp_path.rglob("*.*")) < 20_000
    loaded = load_classifier(tmp_path / "saved")
    np.testing.assert_allclose(loaded.predict_proba(TEXTS), clf.predict_proba(TEXTS), atol=1e-6)


@pytest.mark.parametrize("kind", ["embedding", "nli"])
def test_local_encoder_is_copied_and_independent_of_its_files(kind, tmp_path):
    clf = create_local_classifier(kind, tmp_path / "model").fit(REVIEWS, LABELS)
    (tmp_path / "model" / "private.csv").touch()
    expected = clf.predict_proba(TEXTS)
    save_classifier(clf, tmp_path / "saved")
    assert not list((tmp_path / "saved").rglob("private.csv"))
    shutil.rmtree(tmp_path / "model")
    loaded = load_classifier(tmp_path / "saved")
    weights = tmp_path / "saved" / "model" / "model.safetensors"
    weights.write_bytes(bytes(weights.stat().st_size))
    np.testing.assert_allclose(loaded.predict_proba(TEXTS), expected, atol=1e-5)
    save_classifier(loaded, tmp_path / "again")
    actual = load_classifier(tmp_path / "again").predict_proba(TEXTS)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.fixture(scope="module")
def auto_classifier():
    clf = AutoClassifier(CLASSES, time_limit=None, embedding_model=EMBEDDING, language_model=None)
    return clf.fit(REVIEWS, LABELS)


@pytest.fixture
def directory(auto_classifier, tmp_path):
    save_classifier(auto_classifier, tmp_path / "saved")
    return tmp_path / "saved"


def test_classifiers_in_the_state_are_saved_in_subdirectories(auto_classifier, directory):
    assert read_manifest(directory / "estimator-0")["estimator"] == "EmbeddingClassifier"
    expected = auto_classifier.predict_proba(TEXTS)
    np.testing.assert_allclose(load_classifier(directory).predict_proba(TEXTS), expected, atol=1e-6)


@pytest.mark.slow
def test_every_method_predicts_the_same_in_a_new_process(auto_classifier, tmp_path):
    embedding = EmbeddingClassifier({0: "a complaint", 1: "praise"}, model=EMBEDDING)
    nli = create_local_classifier("nli", tmp_path / "model")
    label_lists = [[label] for label in LABELS]
    auto_with_prompt = AutoClassifier(
        CLASSES, time_limit=None, embedding_model=EMBEDDING, language_model=MODELS["chat_small"]
    )
    classifiers = {
        "embedding": embedding,
        "nli": nli,
        "multi_label_embedding": MultiLabelClassifier(embedding).fit(REVIEWS),
        "multi_label_nli": MultiLabelClassifier(nli).fit(REVIEWS, label_lists),
        "auto": auto_with_prompt.fit(REVIEWS),
        "distilled": auto_classifier.distill(REVIEWS, model=EMBEDDING),
    }
    output_directory = tmp_path / "saved"
    output_directory.mkdir()
    for name, clf in classifiers.items():
        save_classifier(clf, output_directory / name)
        (output_directory / f"{name}.pkl").write_bytes(pickle.dumps(clf))
    subprocess.run([sys.executable, "-c", PREDICT_SCRIPT, output_directory, *TEXTS], check=True)
    for name, clf in classifiers.items():
        expected = clf.predict_proba(TEXTS)
        for filename in (f"{name}.npy", f"{name}.pkl.npy"):
            actual = np.load(output_directory / filename)
            np.testing.assert_allclose(actual, expected, atol=1e-4, err_msg=filename)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"classifiers": {"members": ["../other"]}}, "not inside its directory"),
        ({"classifiers": {"member": "."}}, "not inside its directory"),
        ({"params": {"classes": {"estimator": "../other"}}}, "not inside its directory"),
        ({"files": ["../other/classifier.json"]}, "not inside its directory"),
        ({"hub_model": {"id": "../other", "revision": "0" * 40}}, "damaged"),
        ({"hub_model": {"id": "other", "revision": "main"}}, "not a commit hash"),
    ],
)
def test_manifest_cannot_refer_to_a_path_outside_its_directory(directory, changes, message):
    shutil.copytree(directory, directory.with_name("other"))
    manifest = read_manifest(directory) | changes
    (directory / "classifier.json").write_text(json.dumps(manifest), encoding="utf-8")
    with pytest.raises(ValueError, match=message):
        load_classifier(directory)
