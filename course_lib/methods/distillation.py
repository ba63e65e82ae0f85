"""Knowledge distillation: fine-tuning a small embedding model on a teacher's probabilities."""

from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn
from torch.nn import functional as F

from course_lib.methods.embedding import compute_embeddings, extract_head
from course_lib.models.encoders import preprocess_texts
from course_lib.training.loop import train

LEARNING_RATE = 1e-4
BATCH_SIZE = 16
# The inverse regularisation strength of the linear probe, for embeddings of total variance 1.
PROBE_C = 2.0


def train_student(
    encoder: Any, texts: list[str], soft_labels: np.ndarray, epochs: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a linear probe, fine-tune it and `encoder` in place, and return `(coef, intercept)`.

    A head that starts from a probe distorts the pre-trained features less than a random one does
    (Kumar et al., 2022).
    """
    coef, intercept = fit_soft_probe(compute_embeddings(encoder, texts), soft_labels)
    if epochs == 0:
        return coef, intercept
    head = nn.Linear(coef.shape[1], coef.shape[0], device=encoder.device)
    head.load_state_dict({"weight": torch.tensor(coef), "bias": torch.tensor(intercept)})
    targets = torch.tensor(soft_labels, dtype=torch.float32, device=encoder.device)

    def compute_loss(indices: list[int]) -> Tensor:
        inputs = preprocess_texts(encoder, [texts[index] for index in indices])
        embeddings = F.normalize(encoder(inputs)["sentence_embedding"])
        return F.cross_entropy(head(embeddings), targets[indices])

    train(
        nn.ModuleList([encoder.requires_grad_(True), head]),
        range(len(texts)),
        compute_loss,
        learning_rate=LEARNING_RATE,
        epochs=epochs,
        batch_size=BATCH_SIZE,
        length_of=lambda index: len(texts[index]),
        seed=seed,
    )
    encoder.requires_grad_(False)
    return head.weight.numpy(force=True), head.bias.numpy(force=True)


def fit_soft_probe(
    embeddings: np.ndarray, soft_labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a logistic regression to probabilities, as one weighted row for each text and class."""
    is_kept = (soft_labels >= 0.01) | (soft_labels == soft_labels.max(axis=0))
    rows, classes = np.nonzero(is_kept)
    mean = embeddings.mean(axis=0)
    scale = np.sqrt(embeddings.var(axis=0).sum()) + 1e-6
    probe = LogisticRegression(C=PROBE_C, max_iter=1000)
    probe.fit((embeddings[rows] - mean) / scale, classes, sample_weight=soft_labels[rows, classes])
    coef, intercept = extract_head(probe)
    return coef / scale, intercept - coef @ mean / scale
