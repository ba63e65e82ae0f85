"""Classification with sentence embeddings: cosine similarity, or a linear probe."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import numpy as np
import torch
from scipy.special import softmax
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression

from course_lib.fast.linear import fast_matmul
from course_lib.methods.batching import (
    CHUNK_SIZE,
    TOKENIZER_LOCK,
    batch_by_length,
    split_into_chunks,
)
from course_lib.methods.described import UNLABELLED, DescribedClassifier
from course_lib.models.encoders import resolve_embedding_model
from course_lib.models.hub import split_revision
from course_lib.models.registry import MODELS
from course_lib.progress import create_progress_bar
from course_lib.prompting.truncation import warn_if_truncated

# The factor on cosine similarities in the contrastive loss of sentence-transformers.
SIMILARITY_SCALE = 20
# In the logistic regression, a class's description counts as this many labelled examples.
DESCRIPTION_WEIGHT = 3


class EmbeddingClassifier(DescribedClassifier):
    """Classify texts by their sentence embeddings. The embedding model is never changed.

    With no labels, a text gets the class whose description has the highest cosine similarity.
    With labels, a logistic regression is fitted on the labelled texts and the descriptions, so a
    class needs no example of its own.

    Parameters
    ----------
    classes : list of str, or dict
        The class names, or a dict from each class to its description.
    model : str, path or SentenceTransformer, default=MODELS["embedding"]
    C : float, default=10.0
        The inverse of the regularisation strength, as in `LogisticRegression`.
    class_weight : "balanced" or None, default="balanced"
        Give every class the same total weight, or every example.
    device : str or torch.device, default=None
        By default CUDA if it works, else the CPU. A loaded model stays on its device.

    Attributes
    ----------
    coef_ : ndarray of shape (n_classes, embedding_size)
    intercept_ : ndarray of shape (n_classes,)
        After `fit`, the probabilities are ``softmax(embed(X) @ coef_.T + intercept_)``.
    """

    def __init__(
        self,
        classes: Iterable[str] | Mapping[Any, str],
        *,
        model: Any = MODELS["embedding"],
        C: float = 10.0,
        class_weight: str | None = "balanced",
        device: Any = None,
    ) -> None:
        self.classes = classes
        self.model = model
        self.C = C
        self.class_weight = class_weight
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the logistic regression on the labelled examples, if there are any.

        Parameters
        ----------
        X : sequence of str or dict, DataFrame, Dataset or dict of columns
        y : sequence of shape (n_examples,), default=None
            The classes. A label of None marks an unlabelled example, which is not used.

        Returns
        -------
        self
        """
        texts, targets = self._validate_fit_data(X, y)
        if self.class_weight not in ("balanced", None):
            raise ValueError(f"class_weight must be 'balanced' or None; got {self.class_weight!r}.")
        labelled = np.flatnonzero(targets != UNLABELLED)
        if len(labelled) == 0:
            return self.set_head(*self._build_similarity_head())

        descriptions = self.embed(self._get_descriptions())
        embeddings = np.vstack([self.embed([texts[index] for index in labelled]), descriptions])
        targets = np.concatenate([targets[labelled], np.arange(len(descriptions))])
        weights = np.repeat([1, DESCRIPTION_WEIGHT], [len(labelled), len(descriptions)])
        probe = LogisticRegression(C=self.C, class_weight=self.class_weight, max_iter=1000)
        return self.set_head(*extract_head(probe.fit(embeddings, targets, sample_weight=weights)))

    def embed(self, X: Any) -> np.ndarray:
        """Compute each text's embedding, with length 1.

        Parameters
        ----------
        X : sequence of str or dict, DataFrame, Dataset or dict of columns

        Returns
        -------
        ndarray of shape (n_examples, embedding_size)
        """
        texts = self._validate_texts(X)
        return compute_embeddings(resolve_embedding_model(self.model, self.device), texts)

    def label_scores(self, X: Any) -> np.ndarray:
        """Compute the cosine similarity to each class's description, whether fitted or not.

        Parameters
        ----------
        X : sequence of str or dict, DataFrame, Dataset or dict of columns

        Returns
        -------
        ndarray of shape (n_examples, n_classes)
        """
        descriptions = self._get_descriptions()
        return self.embed(X) @ self.embed(descriptions).T

    def predict_proba(self, X: Any) -> np.ndarray:
        """Compute the probe's probabilities, or with no labels the softmax of 20 × `label_scores`.

        Parameters
        ----------
        X : sequence of str or dict, DataFrame, Dataset or dict of columns

        Returns
        -------
        ndarray of shape (n_examples, n_classes)
        """
        texts = self._validate_texts(X)
        if hasattr(self, "coef_"):
            self._check_head_is_current()
            coef, intercept = self.coef_, self.intercept_
        else:
            coef, intercept = self._build_similarity_head()
        return softmax(self.embed(texts) @ coef.T + intercept, axis=1)

    def set_head(self, coef: np.ndarray, intercept: np.ndarray) -> Self:
        """Use this `coef_` and `intercept_`, as if `fit` had found them."""
        self.coef_, self.intercept_ = coef.astype(float), intercept.astype(float)
        self._head_params = self._get_head_params()
        return self

    def _build_similarity_head(self) -> tuple[np.ndarray, np.ndarray]:
        descriptions = self.embed(self._get_descriptions()).astype(float)
        return SIMILARITY_SCALE * descriptions, np.zeros(len(descriptions))

    def _get_head_params(self) -> dict[str, Any]:
        is_name = isinstance(self.model, str | os.PathLike)
        return {
            "classes": (self.classes_.tolist(), self._get_descriptions()),
            "model": split_revision(str(self.model)) if is_name else self.model,
            "C": self.C,
            "class_weight": self.class_weight,
        }

    def _check_head_is_current(self) -> None:
        for name, value in self._get_head_params().items():
            if value != self._head_params[name]:
                raise NotFittedError(f"The parameter {name} has changed since fit: call fit again.")

    def export_state(self) -> dict[str, Any]:
        if not hasattr(self, "coef_"):
            return {}
        self._check_head_is_current()
        coef = torch.tensor(self.coef_).contiguous()
        return {"coef": coef, "intercept": torch.tensor(self.intercept_)}

    def restore_state(self, state: dict[str, Any]) -> None:
        if state:
            self.set_head(state["coef"].numpy(), state["intercept"].numpy())

    def __sklearn_is_fitted__(self) -> bool:
        return True


def extract_head(probe: LogisticRegression) -> tuple[np.ndarray, np.ndarray]:
    """Return weights and biases with a row for each class. For two, scikit-learn has one row."""
    coef, intercept = probe.coef_, probe.intercept_
    if len(coef) == 1:
        return np.vstack([-coef, coef]) / 2, np.concatenate([-intercept, intercept]) / 2
    return coef, intercept


def encode_batch(model: Any, texts: list[str]) -> np.ndarray:
    return model.encode(
        texts, batch_size=len(texts), normalize_embeddings=True, show_progress_bar=False
    )


def compute_embeddings(
    model: Any, texts: list[str], encode: Callable[[Any, list[str]], np.ndarray] = encode_batch
) -> np.ndarray:
    """Return `encode`'s row for each text: by default, its unit-length embedding."""
    max_length = model.max_seq_length
    embeddings = np.empty((0, model.get_embedding_dimension()), dtype=np.float32)
    truncated_count = offset = 0
    with create_progress_bar(len(texts), "text") as progress_bar:
        for chunk in split_into_chunks(texts, max_length, CHUNK_SIZE):
            with TOKENIZER_LOCK:
                encoded = model.tokenizer(chunk, truncation=True, max_length=max_length + 1)
            lengths = list(map(len, encoded["input_ids"]))
            truncated_count += sum(length > max_length for length in lengths)
            for indices in batch_by_length(lengths, model.device.type):
                with TOKENIZER_LOCK, fast_matmul():
                    rows = encode(model, [chunk[index] for index in indices])
                if len(embeddings) == 0:
                    embeddings = np.empty((len(texts), *rows.shape[1:]), dtype=np.float32)
                embeddings[np.add(indices, offset)] = rows
                progress_bar.update(len(indices))
            offset += len(chunk)
    warn_if_truncated(truncated_count, len(texts), max_length)
    return embeddings
