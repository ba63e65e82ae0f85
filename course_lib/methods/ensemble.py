"""The head of `AutoClassifier`: zero-shot scores, corrected by ridge regression on features.

Its constants were chosen on the training splits of seven tasks, balanced and imbalanced.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax
from sklearn.preprocessing import normalize

from course_lib.methods.described import UNLABELLED

# In `targets`, a class's description. There is one such row for each class, in class order.
DESCRIPTION = -2

# The standard deviation of the zero-shot term times √classes, until labels change it.
ZERO_SHOT_WEIGHT = 0.3
# The penalty, for each class, on moving the weights of the zero-shot scores.
SCORE_WEIGHT_PENALTY = 15
# With no labels, this fraction of the label bias is estimated from the texts and the rest from
# the descriptions. With 1, a majority class would be mistaken for label bias.
MIN_BATCH_CALIBRATION = 0.7
# With many labels, a view's weight is proportional to exp(this × its leave-one-out R²).
VIEW_WEIGHT_SHARPNESS = 5
# The views are compared on at most this many labelled texts.
MAX_VIEW_WEIGHT_LABELS = 400
# The ridge penalty is 1, and a description has a sample weight of 1.
LABEL_WEIGHT = 2
# A pseudo-label's weight rises from 0 to 1, and is 0.5 at this many unlabelled texts for each
# class. With only a few, self-training adds more errors than it corrects.
HALF_WEIGHT_TEXTS_PER_CLASS = 16
# Each class's size includes this pseudo-count, so that no class is empty.
PSEUDO_COUNT = 0.25
# With many labels, the estimated class prior is multiplied in with this exponent.
PRIOR_EXPONENT = 0.4
SELF_TRAINING_ROUNDS = 4
# Pseudo-labels are the softmax of logits with this standard deviation.
PSEUDO_LABEL_SHARPNESS = 3
# Pseudo-labels already reflect the zero-shot term, so beside them it is scaled by this factor.
SELF_TRAINING_SCORE_FACTOR = 0.7
# From the regression's outputs, whose targets are probabilities, to logits, for up to four
# classes. It grows with the square root of their number.
LOGIT_SCALE = 8


class Outputs(NamedTuple):
    """What one model computes for a list of texts. A view is one vector, or one set of scores."""

    features: np.ndarray  # texts × views × feature count
    scores: np.ndarray  # texts × views × classes, zero-shot and uncalibrated

    def select_rows(self, indices: Any) -> "Outputs":
        return Outputs(self.features[indices], self.scores[indices])


class Head(NamedTuple):
    """A linear function of the normalised features and the scores of several models."""

    feature_mean: np.ndarray  # all views are concatenated
    coef: np.ndarray  # classes × feature count
    score_weights: np.ndarray  # one for each view that has scores
    intercept: np.ndarray

    def compute_logits(self, outputs: Sequence[Outputs]) -> np.ndarray:
        """Return texts × classes."""
        feature_term = combine_features(outputs, self.feature_mean) @ self.coef.T
        return feature_term + self.score_weights @ stack_scores(outputs) + self.intercept

    def scale(self, factor: float) -> "Head":
        """Return the head whose logits are `factor` times these."""
        return Head(self.feature_mean, *(factor * values for values in self[1:]))


def concatenate_outputs(chunks: Sequence[Outputs]) -> Outputs:
    return Outputs(*map(np.concatenate, zip(*chunks, strict=True)))


def list_feature_views(outputs: Sequence[Outputs]) -> list[np.ndarray]:
    return [view for item in outputs for view in item.features.swapaxes(0, 1)]


def combine_features(outputs: Sequence[Outputs], feature_mean: np.ndarray) -> np.ndarray:
    """Centre each view's features, give all views equal length, and concatenate them."""
    views = list_feature_views(outputs)
    means = np.split(feature_mean, np.cumsum([view.shape[1] for view in views[:-1]], dtype=int))
    blocks = [normalize(view - mean) for view, mean in zip(views, means, strict=True)]
    return np.hstack(blocks) / len(blocks) ** 0.5


def stack_scores(outputs: Sequence[Outputs]) -> np.ndarray:
    """Return texts × views × classes, with a mean of 0 over the classes."""
    scores = np.concatenate([item.scores for item in outputs], axis=1, dtype=float)
    return scores - scores.mean(axis=2, keepdims=True)


def fit_head(outputs: Sequence[Outputs], targets: np.ndarray) -> Head:
    """Fit the head. Each row's target is a class index, `UNLABELLED` or `DESCRIPTION`.

    The first round fits the labels and the descriptions. Each later round adds a pseudo-label for
    every unlabelled text: its leave-one-out prediction, so that an error cannot confirm itself.
    """
    scores = stack_scores(outputs)
    class_count = scores.shape[2]
    is_labelled, is_unlabelled = targets >= 0, targets == UNLABELLED
    is_description = targets == DESCRIPTION
    # 0 with no labels, and 0.8 with eight for each class.
    supervision = is_labelled.sum() / (is_labelled.sum() + 2 * class_count)
    text_fraction = MIN_BATCH_CALIBRATION + supervision * (1 - MIN_BATCH_CALIBRATION)
    texts_per_class = is_unlabelled.sum() / class_count
    pseudo_label_weight = texts_per_class**2 / (texts_per_class**2 + HALF_WEIGHT_TEXTS_PER_CLASS**2)

    feature_scales = fit_feature_scales(outputs, targets, supervision)

    soft_labels = np.full((len(targets), class_count), (1 - supervision) / class_count)
    soft_labels[is_labelled] = np.eye(class_count)[targets[is_labelled]]
    soft_labels[is_description] = np.eye(class_count)
    for round_index in range(1 + SELF_TRAINING_ROUNDS * is_unlabelled.any()):
        class_sizes = soft_labels[~is_description].sum(axis=0) + PSEUDO_COUNT
        class_weights = class_sizes.mean() / class_sizes
        row_weights = soft_labels @ class_weights
        row_weights[is_description] = PSEUDO_COUNT * class_weights.mean()

        feature_mean = np.concatenate(
            [np.average(view, axis=0, weights=row_weights) for view in list_feature_views(outputs)]
        ).astype(np.float32)
        features = combine_features(outputs, feature_mean) * feature_scales
        kernel = (features @ features.T).astype(float)
        bias, deviations = estimate_label_bias(scores, row_weights, is_description, text_fraction)
        calibrated = (scores - bias) / deviations[:, None]
        centred_labels = soft_labels - 1 / class_count
        if round_index == 0:
            initial_weights = fit_score_weights(
                kernel[np.ix_(is_labelled, is_labelled)],
                calibrated[is_labelled],
                centred_labels[is_labelled],
                get_default_score_weights(outputs),
            )
        score_weights = initial_weights * (SELF_TRAINING_SCORE_FACTOR if round_index else 1)

        # A description's score for its own class is far above that of any text, so it is not used.
        zero_shot = (score_weights @ calibrated) * ~is_description[:, None]
        sample_weights = np.select(
            [is_labelled, is_description],
            [LABEL_WEIGHT * row_weights, 1],
            default=pseudo_label_weight * row_weights if round_index else 1e-6,
        )
        dual_coef, errors = solve_ridge(kernel, centred_labels - zero_shot, sample_weights)
        predictions = centred_labels - errors
        unit = (predictions.std() + 1e-9) / PSEUDO_LABEL_SHARPNESS
        log_prior = supervision * PRIOR_EXPONENT * np.log(class_sizes / class_sizes.mean())
        soft_labels[is_unlabelled] = softmax(predictions[is_unlabelled] / unit + log_prior, axis=1)

    score_weights = score_weights / deviations
    intercept = unit * log_prior - score_weights @ bias
    head = Head(feature_mean, dual_coef.T @ features * feature_scales, score_weights, intercept)
    return head.scale(LOGIT_SCALE * max(1, class_count / 4) ** 0.5)


def fit_feature_scales(
    outputs: Sequence[Outputs], targets: np.ndarray, supervision: float
) -> np.ndarray:
    """Return a factor for each feature, which is larger in the views that predict the labels."""
    views = list_feature_views(outputs)
    weights = np.ones(len(views))
    rows = np.flatnonzero(targets >= 0)[:MAX_VIEW_WEIGHT_LABELS]
    if len(rows):
        class_count = outputs[0].scores.shape[2]
        labels = np.eye(class_count)[targets[rows]] - 1 / class_count
        r_squared = []
        for view in views:
            features = normalize(view[rows] - view.mean(axis=0))
            _, errors = solve_ridge(features @ features.T, labels, np.full(len(rows), LABEL_WEIGHT))
            r_squared.append(1 - np.sum(errors**2) / np.sum(labels**2))
        weights = len(views) * softmax(supervision * VIEW_WEIGHT_SHARPNESS * np.array(r_squared))
    return np.repeat(np.sqrt(weights), [view.shape[1] for view in views]).astype(np.float32)


def estimate_label_bias(
    scores: np.ndarray, row_weights: np.ndarray, is_description: np.ndarray, text_fraction: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the label bias, views × classes, and each view's standard deviation.

    This is batch calibration with the classes weighted equally.
    """
    mean = np.average(scores, axis=0, weights=row_weights)
    variances = np.average((scores - mean) ** 2, axis=0, weights=row_weights).mean(axis=1)
    bias = text_fraction * mean + (1 - text_fraction) * scores[is_description].mean(axis=0)
    # A view whose scores differ only by rounding gets no weight.
    return bias, np.where(variances > 1e-10, np.sqrt(variances), np.inf)


def get_default_score_weights(outputs: Sequence[Outputs]) -> np.ndarray:
    """Give each model an equal share of `ZERO_SHOT_WEIGHT`, divided among its views."""
    view_counts = [item.scores.shape[1] for item in outputs]
    shares = 1 / np.repeat(view_counts, view_counts)
    return shares / shares.sum() * ZERO_SHOT_WEIGHT / np.sqrt(outputs[0].scores.shape[2])


def fit_score_weights(
    kernel: np.ndarray, scores: np.ndarray, labels: np.ndarray, default_weights: np.ndarray
) -> np.ndarray:
    """Weight each view's scores by generalised least squares, shrunk towards the defaults.

    Labels thereby turn off the scores of class names that mean nothing to a model.
    """
    precision = np.linalg.inv(kernel + np.eye(len(kernel)) / LABEL_WEIGHT)
    weighted_scores = np.tensordot(precision, scores, axes=1)
    penalty = SCORE_WEIGHT_PENALTY * scores.shape[2]
    weights = np.linalg.solve(
        np.einsum("nvc,nuc->vu", weighted_scores, scores) + penalty * np.eye(scores.shape[1]),
        np.einsum("nvc,nc->v", weighted_scores, labels) + penalty * default_weights,
    )
    return weights.clip(min=0)


def solve_ridge(
    kernel: np.ndarray, targets: np.ndarray, sample_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return kernel ridge regression's dual coefficients, and each row's leave-one-out error."""
    inverse = np.linalg.inv(kernel + np.diag(1 / sample_weights))
    dual_coef = inverse @ targets
    return dual_coef, dual_coef / np.diag(inverse)[:, None]
