"""The work and memory that the inference engine uses, and the state that it keeps."""

import itertools
import tracemalloc

import numpy as np
import pytest
import torch
from oracle import (
    BYTE_CAUSAL,
    BYTE_MASKED,
    INSTRUCTION,
    LABEL_WORDS,
    LABELS,
    REVIEWS,
    TEMPLATE,
    TEXTS,
    VERBALIZER,
    assert_close,
    build_tiny_causal,
    build_tiny_chat,
    build_tiny_model,
    compute_plain_scores,
    copy_pair,
    record_input_ids,
)
from sklearn.base import clone
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode

from course_lib import PromptClassifier
from course_lib.lazy_imports import pause_garbage_collection

SHORT_TEXTS = [f"{index} stars" for index in range(60)]
TOKENS_PER_TEXT = len(["1", " stars", " It", " was"])


@pytest.fixture
def clf():
    pair = copy_pair(build_tiny_causal())
    return PromptClassifier(pair, TEMPLATE, VERBALIZER, instruction=INSTRUCTION)


def assert_matches_plain_scorer(clf):
    expected = compute_plain_scores(clf.model, TEMPLATE, LABEL_WORDS, TEXTS, f"{INSTRUCTION}\n\n")
    assert_close(clf.label_scores(TEXTS), expected)
    return expected


def test_prefix_is_computed_once_across_chunks(clf, monkeypatch):
    monkeypatch.setattr("course_lib.scoring.scorer.MAX_CHUNK_PROMPTS", 40)
    with record_input_ids(clf.model[0]) as input_ids:
        clf.predict(SHORT_TEXTS)
    assert clf.model[1].decode(input_ids).count(INSTRUCTION.strip()) == 1
    # Each of the 3 chunks repeats the few tokens between the cached prefix and the text.
    prefix_length = len(clf.model[1].encode(INSTRUCTION))
    assert len(input_ids) <= prefix_length + TOKENS_PER_TEXT * len(SHORT_TEXTS) + 3 * 3


def test_prefix_is_computed_once_across_calls_and_classifiers(clf):
    other = clone(clf).set_params(shots=4).fit(REVIEWS, LABELS)
    with record_input_ids(clf.model[0]) as input_ids:
        clf.predict(TEXTS)
        other.predict(TEXTS)
        for classifier in (clf, other, clone(clf)):
            input_ids.clear()
            classifier.predict(SHORT_TEXTS[:1])
            assert TOKENS_PER_TEXT <= len(input_ids) <= TOKENS_PER_TEXT + 3


def test_scores_are_not_cached(clf):
    with record_input_ids(clf.model[0]) as input_ids:
        clf.predict(SHORT_TEXTS[:1])
        input_ids.clear()
        clf.predict(SHORT_TEXTS[:1])
    assert clf.model[1].decode(input_ids).endswith("0 stars It was")


def load_scaled_state_dict(model, tokenizer):
    model.load_state_dict({name: 1.5 * weight for name, weight in model.state_dict().items()})


def take_fused_optimizer_step(model, tokenizer):
    input_ids = torch.tensor([tokenizer.encode("It was great")])
    model(input_ids, labels=input_ids).loss.backward()
    torch.optim.AdamW(model.parameters(), lr=0.1, fused=True).step()


def overwrite_embedding_row(model, tokenizer):
    """Only the prefix holds this token, and a write through `.data` changes no version counter."""
    (token_id,) = tokenizer.encode(" writer")
    model.get_input_embeddings().weight.data[token_id] *= -3


@pytest.mark.parametrize(
    "change_weights", [load_scaled_state_dict, take_fused_optimizer_step, overwrite_embedding_row]
)
def test_prefix_is_computed_again_after_the_weights_change(clf, change_weights):
    before = assert_matches_plain_scorer(clf)
    change_weights(*clf.model)
    assert np.abs(assert_matches_plain_scorer(clf) - before).max() > 1e-2


@pytest.mark.parametrize("pass_index", [0, 1], ids=["prefix", "texts"])
def test_interrupted_call_leaves_no_bad_state(clf, pass_index):
    pass_indices = itertools.count()

    def interrupt(module, args):
        if next(pass_indices) == pass_index:
            raise KeyboardInterrupt

    # The hook stays registered, so that the second call uses the interrupted engine.
    clf.model[0].transformer.h[-1].register_forward_pre_hook(interrupt)
    engine = clf.build_scorer().lm.engine
    with pytest.raises(KeyboardInterrupt):
        clf.label_scores(TEXTS)
    assert clf.build_scorer().lm.engine is engine
    assert_matches_plain_scorer(clf)


class TensorSizeRecorder(TorchDispatchMode):
    """Records the size of the largest tensor that any operator receives."""

    max_element_count = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        values = [*args, *(kwargs or {}).values()]
        sizes = [value.numel() for value in values if torch.is_tensor(value)]
        self.max_element_count = max([self.max_element_count, *sizes])
        return func(*args, **(kwargs or {}))


def test_memory_is_linear_in_the_prompt_length():
    token_count = 16_000
    pair = build_tiny_chat(BYTE_CAUSAL, position_count=token_count + 10)
    clf, text = PromptClassifier(pair, TEMPLATE, VERBALIZER), "x" * token_count
    tracemalloc.start()  # It sees NumPy's arrays, but not PyTorch's tensors.
    try:
        with TensorSizeRecorder() as recorder:
            actual = clf.label_scores([text])
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    # A dense mask has token_count ** 2 elements, which take 1 GB.
    assert token_count < recorder.max_element_count < 500 * token_count
    assert peak_bytes < 150e6
    assert_close(actual, compute_plain_scores(pair, TEMPLATE, LABEL_WORDS, [text]), 1e-3)


@pytest.mark.parametrize("model_type", ["roberta", "gpt2", "llama"])
def test_discarded_model_is_freed_without_the_garbage_collector(model_type):
    role = BYTE_MASKED if model_type == "roberta" else BYTE_CAUSAL
    model, tokenizer = copy_pair(build_tiny_model(model_type, role))
    storages = [StorageWeakRef(weight.untyped_storage()) for weight in model.parameters()]
    with pause_garbage_collection():
        clf = PromptClassifier((model, tokenizer), TEMPLATE, VERBALIZER, instruction=INSTRUCTION)
        clf.predict(TEXTS)
        del clf, model
        assert all(storage.expired() for storage in storages)
