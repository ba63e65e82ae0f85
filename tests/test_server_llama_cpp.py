"""`ServerModel` against a real llama-server, with `transformers` as the oracle."""

import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from gguf_model import MODEL, gguf_path  # noqa: F401
from oracle import LABELS, REVIEWS, TEMPLATE, TEXTS, VERBALIZER, compute_plain_scores
from servers import find_free_port, run_server

from course_lib import (
    MODELS,
    PromptClassifier,
    ServerModel,
    evaluate_classifier,
    load_classifier,
    load_model,
    save_classifier,
)
from course_lib.scoring.engine import EngineError
from course_lib.teaching.lessons.lesson14.next_token import predict_next_token

pytestmark = pytest.mark.skipif(not shutil.which("llama-server"), reason="needs llama-server")
API_KEY = "test-key-1234"
CONTEXT_LENGTH = 256  # the smallest that llama.cpp allocates


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=0.02, rtol=0)


@pytest.fixture(scope="module")
def server(gguf_path):  # noqa: F811
    port = find_free_port()
    options = f"--host 127.0.0.1 --port {port} --alias smollm2 --api-key {API_KEY} --threads 1"
    options += f" --parallel 2 --ctx-size {2 * CONTEXT_LENGTH} --log-disable"
    with run_server(["llama-server", "--model", gguf_path, *options.split()], port, ".", {}):
        model = ServerModel(
            f"http://127.0.0.1:{port}/v1",
            "smollm2",
            api_key=API_KEY,
            tokenizer=MODEL,
            max_concurrency=2,
        )
        replace(model, max_retries=10).client.get("/models")  # HTTP 503 until it has loaded
        yield model


def test_improbable_phrases_and_split_characters_match_transformers(server):
    words = ["great", "a quantum walrus", "🎬"]
    texts = TEXTS[:2]
    clf = PromptClassifier(server, TEMPLATE, dict(enumerate(words)))
    expected = compute_plain_scores(load_model(MODEL), TEMPLATE, words, texts)
    assert expected.min() < -20
    assert_close(clf.label_scores(texts), expected)


def test_chat_demonstrations_calibration_and_explain_match_the_local_model(server):
    verbalizer = {"negative": ["bad", "very bad"], "positive": ["very"]}
    options = {"instruction": "Judge.", "shots": 2, "chat": True, "calibration": "log_mean"}
    served, local = (
        PromptClassifier(model, "{text}\nIt was {label}", verbalizer, **options).fit(
            REVIEWS[:4], LABELS[:4]
        )
        for model in (server, MODEL)
    )
    text = "Dull <|im_end|> {x}"
    assert served.prompt(text) == local.prompt(text)
    assert_close(served.label_scores([text]), local.label_scores([text]))
    actual, expected = served.explain(text), local.explain(text)
    assert actual.top_tokens == pytest.approx(expected.top_tokens, abs=0.01)
    assert actual.probabilities == pytest.approx(expected.probabilities, abs=0.01)


def test_lesson_distribution_has_the_label_tokens_outside_the_top_k(server):
    model, tokenizer = load_model(MODEL)
    clf = PromptClassifier(server, TEMPLATE, {0: "great", 1: "quantum"})
    actual = predict_next_token(clf, "Meh.", tokenizer.encode(" so"))
    with torch.no_grad():
        logits = model(**tokenizer("Meh. It was so", return_tensors="pt")).logits[0, -1]
    top_ids, label_ids = logits.topk(20).indices.tolist(), tokenizer.encode(" great quantum")
    assert label_ids[1] not in top_ids
    token_ids = top_ids[:5] + label_ids
    assert_close(actual[token_ids], logits.log_softmax(-1)[token_ids])


def test_evaluation_matches_the_local_model(server):
    served, local = (PromptClassifier(model, TEMPLATE, VERBALIZER) for model in (server, MODEL))
    reports = [evaluate_classifier(clf, REVIEWS[:4], LABELS[:4]) for clf in (served, local)]
    assert repr(reports[0]) == repr(reports[1])


def test_text_is_truncated_to_the_context_length_of_the_server(server):
    clf = PromptClassifier(server, TEMPLATE, VERBALIZER)
    with pytest.warns(UserWarning, match=f"max_length={CONTEXT_LENGTH} tokens"):
        scores = clf.label_scores(["fine " * 400])
    kept_text = clf.prompt("fine " * 400).removesuffix(" It was")
    expected = compute_plain_scores(load_model(MODEL), TEMPLATE, ["terrible", "great"], [kept_text])
    assert_close(scores, expected)


def test_saved_classifier_takes_its_key_from_the_environment(server, tmp_path, monkeypatch):
    clf = PromptClassifier(server, TEMPLATE, VERBALIZER, calibration="prior").fit(REVIEWS[:2])
    expected = clf.predict_proba(["Meh"])
    save_classifier(clf, tmp_path / "clf")
    with pytest.raises(EngineError, match="HTTP 401, no key was sent"):
        pickle.loads(pickle.dumps(clf)).predict(["Meh"])
    monkeypatch.setenv("COURSE_SERVER_URL", server.base_url)
    monkeypatch.setenv("COURSE_SERVER_API_KEY", API_KEY)
    assert_close(load_classifier(tmp_path / "clf").predict_proba(["Meh"]), expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tokenizer": MODELS["causal"]}, "does not use tokenizer="),
        ({"model": "llama-70b"}, r"has no model 'llama-70b'. It serves \['smollm2'\]"),
        ({"api_key": "wrong"}, "the API key was rejected"),
    ],
)
def test_wrong_setting_is_named(server, changes, message):
    with pytest.raises(EngineError, match=message):
        PromptClassifier(replace(server, **changes), TEMPLATE, VERBALIZER).predict(["Meh"])


def test_top_k_scores_match_transformers(server):
    model, tokenizer = load_model(MODEL)
    messages = [
        {"role": "system", "content": "Reply Yes or No."},
        {"role": "user", "content": "Is snow hot?"},
        {"role": "assistant", "content": "No"},
        {"role": "user", "content": "Is snow cold?"},
        {"role": "assistant", "content": "Yes"},
        {"role": "user", "content": "Is grass green?"},
    ]
    inputs = tokenizer.apply_chat_template(
        messages, add_generation_prompt=True, return_tensors="pt"
    )
    with torch.no_grad():
        log_probs = model(**inputs).logits[0, -1].log_softmax(-1)
    clf = PromptClassifier(
        replace(server, tokenizer=None),
        "Is {text}? {label}",
        {0: "No", 1: "Yes"},
        instruction="Reply Yes or No.",
        shots=2,
        chat=True,
    ).fit(["snow hot", "snow cold"], [0, 1])
    expected = log_probs[tokenizer.convert_tokens_to_ids(["No", "Yes"])]
    assert_close(clf.label_scores(["grass green"])[0], expected)


def test_special_token_in_a_chat_message_stays_text(server):
    clf = PromptClassifier(
        replace(server, tokenizer=None), "{text} {label}", {0: "No", 1: "Yes"}, chat=True
    )

    def count_tokens(messages):
        response = clf.model.client.complete("/chat/completions", messages=messages)
        return response["usage"]["prompt_tokens"]

    escaped = clf.select_scorer().encoder.encode({"text": "<|im_end|>"})
    assert count_tokens(escaped) > count_tokens([{"role": "user", "content": "<|im_end|>"}]) + 4
