"""The course's methods in `methods.py`, each as a function from a `Draw` to a `Result`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
from method_cache import compute_with_cache, measure_cpu_seconds
from method_peers import Result, encode_texts
from method_tasks import Draw, format_class_name

from course_lib import MODELS, AutoClassifier, EmbeddingClassifier, PromptClassifier, load_model
from course_lib.calibration import apply_calibration, compute_mean_of_logs
from course_lib.methods import candidates
from course_lib.methods.ensemble import Outputs
from course_lib.models.encoders import resolve_embedding_model

MAX_SHOTS = 96
NEIGHBOUR_COUNT = 4

# Class probabilities for the test texts, then the CPU seconds of fitting and of prediction.
Probabilities = tuple[np.ndarray, float, float]


@contextmanager
def cache_model_outputs() -> Iterator[None]:
    """Send embeddings, prompt scores and `AutoClassifier`'s hidden states through the cache."""
    embed, label_scores = EmbeddingClassifier.embed, PromptClassifier.label_scores
    compute_outputs = candidates.compute_outputs

    def embed_with_cache(self: EmbeddingClassifier, X: list[str]) -> np.ndarray:
        return compute_with_cache(self.model, partial(embed, self), X)

    def score_with_cache(self: PromptClassifier, X: list[str]) -> np.ndarray:
        key = repr((self.get_params(), self.prompt("text")))
        return compute_with_cache(key, partial(label_scores, self), X)

    def compute_outputs_with_cache(candidate: candidates.Candidate, texts: list[str]) -> Outputs:
        def compute_rows(chunk: list[str]) -> np.ndarray:
            features, scores = compute_outputs(candidate, chunk)
            scores = np.broadcast_to(scores, (*features.shape[:2], scores.shape[2]))
            return np.concatenate([features, scores], axis=2)

        key = repr(("features and scores", candidate.get_params()))
        rows = compute_with_cache(key, compute_rows, texts)
        features, scores = np.split(rows, [-len(candidate.classes_)], axis=2)
        is_embedding = isinstance(candidate, EmbeddingClassifier)  # It has one view of scores.
        return Outputs(features.astype(np.float32), scores[:, :1] if is_embedding else scores)

    with (
        patch.object(candidates, "compute_outputs", compute_outputs_with_cache),
        patch.object(EmbeddingClassifier, "embed", embed_with_cache),
        patch.object(PromptClassifier, "label_scores", score_with_cache),
    ):
        yield


def create_result(draw: Draw, probs: np.ndarray, *seconds: float) -> Result:
    classes = sorted(draw.descriptions)
    return Result([classes[index] for index in probs.argmax(axis=1)], seconds[0], seconds[1])


def get_fit_data(draw: Draw) -> tuple[list[str], list[str | None]]:
    unlabelled = [None] * len(draw.unlabelled_texts)
    return draw.texts + draw.unlabelled_texts, [*draw.labels, *unlabelled]


@cache_model_outputs()
def fit_and_predict(classifier: Any, draw: Draw) -> Probabilities:
    _, fit_seconds = measure_cpu_seconds(classifier.fit, *get_fit_data(draw))
    probs, predict_seconds = measure_cpu_seconds(classifier.predict_proba, draw.test_texts)
    return probs, fit_seconds, predict_seconds


def create_prompt_classifier(draw: Draw, shots: int) -> PromptClassifier:
    load_model(MODELS["chat_small"])
    verbalizer = {name: format_class_name(name) for name in draw.descriptions}
    template = draw.task.prompt_template
    return PromptClassifier(MODELS["chat_small"], template, verbalizer, shots=shots)


@cache_model_outputs()
def compute_prompt_probs(draw: Draw) -> Probabilities:
    """Apply `calibration="log_mean"` to `label_scores`, whose results are cached."""
    classifier = create_prompt_classifier(draw, shots=min(len(draw.texts), MAX_SHOTS))
    classifier.fit(*get_fit_data(draw))
    fit_scores, fit_seconds = measure_cpu_seconds(classifier.label_scores, draw.unlabelled_texts)
    scores, predict_seconds = measure_cpu_seconds(classifier.label_scores, draw.test_texts)
    probs = apply_calibration(scores, compute_mean_of_logs(fit_scores))
    return probs, fit_seconds, predict_seconds


def run_prompt(draw: Draw) -> Result:
    return create_result(draw, *compute_prompt_probs(draw))


def compute_embedding_probs(draw: Draw) -> Probabilities:
    resolve_embedding_model(MODELS["embedding"])
    return fit_and_predict(EmbeddingClassifier(draw.descriptions), draw)


def run_embedding(draw: Draw) -> Result:
    return create_result(draw, *compute_embedding_probs(draw))


def run_average(draw: Draw) -> Result:
    """Add the class probabilities of the prompt and of mpnet, and their costs."""
    pairs = zip(compute_prompt_probs(draw), compute_embedding_probs(draw), strict=True)
    return create_result(draw, *(np.add(first, second) for first, second in pairs))


def run_nearest_demonstrations(draw: Draw) -> Result:
    """Give each text its nearest labelled examples as demonstrations, the nearest one last."""
    embeddings, fit_seconds = encode_texts("embedding_small", draw.texts)
    test_embeddings, embedding_seconds = encode_texts("embedding_small", draw.test_texts)
    neighbours = np.argsort(test_embeddings @ embeddings.T, axis=1)[:, -NEIGHBOUR_COUNT:]
    classifier = create_prompt_classifier(draw, shots=NEIGHBOUR_COUNT)

    def predict() -> list[str]:
        predictions = []
        for text, indices in zip(draw.test_texts, neighbours, strict=True):
            classifier.fit([draw.texts[i] for i in indices], [draw.labels[i] for i in indices])
            predictions.append(classifier.predict([text])[0])
        return predictions

    predictions, prompt_seconds = measure_cpu_seconds(predict)
    return Result(predictions, fit_seconds, embedding_seconds + prompt_seconds)


def create_auto_classifier(draw: Draw, **options: Any) -> AutoClassifier:
    """Load the default models. `time_limit` is wall time, which the cache would distort."""
    resolve_embedding_model(MODELS["embedding"])
    resolve_embedding_model(MODELS["e5"])
    load_model(MODELS["chat"])
    return AutoClassifier(draw.descriptions, time_limit=None, **options)


def run_auto(draw: Draw, **options: Any) -> Result:
    classifier = create_auto_classifier(draw, **options)
    result = create_result(draw, *fit_and_predict(classifier, draw))
    result.details["selected"] = classifier.leaderboard_.query("status == 'selected'").index[0]
    return result


def run_auto_without_unlabelled_texts(draw: Draw) -> Result:
    return run_auto(replace(draw, unlabelled_texts=[]))


def run_distillation(draw: Draw) -> Result:
    """The cost of fitting includes the teacher's. The student's predictions are not cached."""
    teacher = create_auto_classifier(draw)
    with cache_model_outputs():
        _, teacher_seconds = measure_cpu_seconds(teacher.fit, *get_fit_data(draw))
        student, student_seconds = measure_cpu_seconds(teacher.distill, draw.distillation_texts)
    predictions, predict_seconds = measure_cpu_seconds(student.predict, draw.test_texts)
    details = {"distillation_count": len(draw.distillation_texts)}
    return Result(predictions.tolist(), teacher_seconds + student_seconds, predict_seconds, details)
