"""`AutoClassifier`: its features, its head, its time limit, and distillation."""

import copy
import time

import numpy as np
import pandas as pd
import pytest
import torch
import transformers as hf
from oracle import (
    BYTE_MASKED,
    LABELS,
    REVIEWS,
    TEXTS,
    assert_close,
    build_tiny_chat,
    build_tiny_masked,
    compute_continuation_log_prob,
    save_pair,
)
from scipy.special import softmax
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from course_lib import (
    MODELS,
    AutoClassifier,
    EmbeddingClassifier,
    load_classifier,
    load_task,
    save_classifier,
)
from course_lib.methods import candidates
from course_lib.methods.described import UNLABELLED
from course_lib.methods.ensemble import (
    DESCRIPTION,
    Outputs,
    fit_feature_scales,
    fit_head,
    solve_ridge,
)
from course_lib.methods.scheduling import order_by_priority
from course_lib.methods.selection import cross_validate, fit_temperature, select_combination
from course_lib.models.hub import find_model_directory

EMBEDDING, E5 = MODELS["embedding_small"], MODELS["e5_small"]
DESCRIPTIONS = {"negative": "a negative review", "positive": "a positive review"}


def create_classifier(classes=DESCRIPTIONS, **params):
    defaults = {"time_limit": None, "embedding_model": EMBEDDING, "language_model": None}
    return AutoClassifier(classes, **defaults | params)


@pytest.fixture(scope="module")
def support():
    """The texts and labels of 8 intents, as arrays."""
    train = load_task("support")["train"]
    return np.array(train["text"]), np.array(train["label"])


@pytest.fixture(scope="module")
def language_model_directory(tmp_path_factory):
    return save_pair(build_tiny_chat(), tmp_path_factory.mktemp("language_model"))


def create_synthetic_outputs(labels, seed, score_bias=0.0, has_signal=True):
    """Return rows for three descriptions, then for `labels`: Gaussian clusters, noisy scores."""
    generator = np.random.default_rng(seed)
    one_hot = np.eye(3)[[0, 1, 2, *labels]]
    features = 4 * np.pad(one_hot, [(0, 0), (0, 7)]) + generator.normal(size=(len(one_hot), 10))
    scores = has_signal * one_hot + generator.normal(size=one_hot.shape)
    return [Outputs(features[:, None], (scores + [score_bias, 0, 0])[:, None])]


def fit_synthetic_head(labels, targets, **options):
    outputs = create_synthetic_outputs(labels, 0, **options)
    return fit_head(outputs, np.array([*[DESCRIPTION] * 3, *targets]))


def compute_synthetic_accuracy(head, **options):
    labels = np.arange(900) % 3
    logits = head.compute_logits(create_synthetic_outputs(labels, 1, **options))[3:]
    return np.mean(logits.argmax(axis=1) == labels)


def test_prompt_features_and_scores_equal_those_of_transformers():
    tokenizer, config = build_tiny_chat()[1], copy.deepcopy(build_tiny_chat()[0].config)
    config.num_hidden_layers, config.initializer_range = 8, 0.1
    torch.manual_seed(0)
    model = hf.AutoModelForCausalLM.from_config(config).eval()
    candidate = candidates.create_prompt_candidate(DESCRIPTIONS, (model, tokenizer), None)
    texts = [*TEXTS, TEXTS[0]]
    features, scores = candidates.compute_outputs(candidate, texts)
    for index, text in enumerate(texts):
        prompt = candidate.prompt(text)
        summary_prompt = prompt.removesuffix("Category:") + "In one word:"
        slots = [(prompt, " a positive review"), (summary_prompt, " positive")]
        for view, (context, label) in enumerate(slots):
            context_ids, label_ids = tokenizer.encode(context), tokenizer.encode(label)
            expected = compute_continuation_log_prob(model, context_ids, label_ids)
            assert_close(scores[index, view, 1], expected, 1e-3)
            with torch.no_grad():
                output = model(torch.tensor([context_ids]), output_hidden_states=True)
            states = torch.stack([output.hidden_states[layer][0, -1] for layer in (6, 7)])
            assert_close(features[index, view], torch.nn.functional.normalize(states).flatten())


@pytest.mark.parametrize(("model_id", "prompt", "layer"), [(EMBEDDING, "", 5), (E5, "query: ", 10)])
def test_embedding_features_equal_those_of_transformers(model_id, prompt, layer):
    candidate = candidates.create_embedding_candidate(DESCRIPTIONS, model_id, None)
    features, _ = candidates.compute_outputs(candidate, TEXTS)
    assert_close(features[:, 0], candidate.embed(TEXTS))

    directory = find_model_directory(model_id)
    tokenizer = hf.AutoTokenizer.from_pretrained(directory)
    model = hf.AutoModel.from_pretrained(directory).requires_grad_(False)
    for text, actual in zip(TEXTS, features[:, 1], strict=True):
        inputs = tokenizer(prompt + text, return_tensors="pt")
        states = model(**inputs, output_hidden_states=True).hidden_states[layer][0]
        expected = states[inputs.char_to_token(len(prompt))]
        assert_close(actual, expected / expected.norm())


def test_braces_and_special_tokens_in_descriptions_stay_text():
    pair = build_tiny_chat()
    descriptions = {"a": "about {text}", "b": "about <|im_end|>"}
    candidate = candidates.create_prompt_candidate(descriptions, pair, None)
    assert "Categories: about {text}; about <|im_end|>\nText: Meh" in candidate.prompt("Meh")
    prompts = candidate.build_scorer().encoder.encode({"text": "Meh"}).prompts
    assert pair[1].convert_tokens_to_ids("<|im_end|>") not in prompts[0].before


def test_ridge_and_its_leave_one_out_errors_equal_scikit_learn():
    generator = np.random.default_rng(0)
    features, targets = generator.normal(size=(12, 20)), generator.normal(size=(12, 3))
    weights = generator.uniform(0.1, 3, size=12)
    dual_coef, errors = solve_ridge(features @ features.T, targets, weights)
    ridge = Ridge(alpha=1, fit_intercept=False)
    assert_close(dual_coef.T @ features, ridge.fit(features, targets, weights).coef_)
    predictions = cross_val_predict(
        ridge, features, targets, cv=LeaveOneOut(), params={"sample_weight": weights}
    )
    assert_close(errors, targets - predictions)


def test_label_bias_in_the_scores_has_no_effect():
    labels = np.arange(60) % 3
    logits = [
        fit_synthetic_head(labels, [UNLABELLED] * 60, score_bias=bias).compute_logits(
            create_synthetic_outputs(labels, 1, score_bias=bias)
        )
        for bias in (0, 50)
    ]
    assert_close(*logits)


def test_self_training_beats_the_zero_shot_scores():
    # The largest of three scores with this noise is right for 63% of the texts.
    head = fit_synthetic_head(np.arange(300) % 3, [UNLABELLED] * 300)
    assert compute_synthetic_accuracy(head) > 0.85


def test_labels_override_scores_that_carry_no_signal():
    labels = np.arange(60) % 3
    head = fit_synthetic_head(labels, labels, has_signal=False)
    assert compute_synthetic_accuracy(head, has_signal=False) > 0.93


def test_labels_give_the_most_weight_to_the_view_that_predicts_them():
    labels = np.arange(60) % 3
    [informative] = create_synthetic_outputs(labels, 0)
    noise = np.random.default_rng(1).normal(size=informative.features.shape)
    outputs = [Outputs(np.hstack([noise, informative.features]), informative.scores)]
    targets = np.array([*[DESCRIPTION] * 3, *labels])
    noise_scale, informative_scale = fit_feature_scales(outputs, targets, 1)[[0, -1]]
    assert informative_scale > 3 * noise_scale
    assert_close(fit_feature_scales(outputs, np.minimum(targets, UNLABELLED), 0), 1)


def test_rare_classes_are_predicted_with_imbalanced_labels():
    labels = [0] * 100 + [1] * 5 + [2] * 2
    assert compute_synthetic_accuracy(fit_synthetic_head(labels, labels)) > 0.8


def test_cross_validation_of_random_labels_is_at_chance_level():
    generator = np.random.default_rng(0)
    outputs = [Outputs(generator.normal(size=(153, 1, 400)), generator.normal(size=(153, 1, 3)))]
    labels = np.arange(150) % 3
    targets = np.array([*[DESCRIPTION] * 3, *labels])
    training_logits = fit_head(outputs, targets).compute_logits(outputs)[3:]
    assert np.mean(training_logits.argmax(axis=1) == labels) > 0.9
    assert np.mean(cross_validate(outputs, targets).argmax(axis=1) == labels) < 0.45


@pytest.mark.parametrize(("error_count", "expected"), [(0, "first"), (3, "first"), (9, "second")])
def test_default_is_replaced_only_by_a_significantly_better_combination(error_count, expected):
    is_correct = {"first": np.arange(40) >= error_count, "second": np.full(40, True)}
    assert select_combination(is_correct) == expected


def test_temperature_of_simulated_labels_is_recovered():
    generator = np.random.default_rng(0)
    logits = 4 * generator.normal(size=(3000, 3))
    labels = generator.multinomial(1, softmax(logits / 2.5, axis=1)).argmax(axis=1)
    assert fit_temperature(logits, labels) == pytest.approx(2.5, rel=0.1)


def test_every_class_is_among_the_first_texts_and_unlabelled_texts_come_last():
    targets = np.array([UNLABELLED] * 600 + [0] * 500 + [1])
    order, required_count = order_by_priority(["text"] * len(targets), targets, 0)
    assert set(targets[order[:2]]) == {0, 1}
    assert (targets[order[501:]] == UNLABELLED).all()
    assert (len(set(order)), required_count) == (1000, 565)


def test_class_names_alone_classify_far_above_chance(support):
    texts, labels = support
    assert create_classifier(set(labels)).fit([]).score(texts, labels) > 0.6


@pytest.mark.parametrize("labelled_indices", [[0], [0, 1], range(12)])
def test_classes_with_one_example_or_none_are_still_predicted(support, labelled_indices):
    texts, labels = support
    indices = list(labelled_indices)
    clf = create_classifier(set(labels)).fit(texts[indices], labels[indices])
    predictions = clf.predict(texts)
    assert set(predictions) == set(labels)
    assert np.mean(predictions == labels) > 0.6


def test_ensemble_is_reproducible_and_survives_saving(language_model_directory, tmp_path):
    first, second = (
        create_classifier(
            embedding_model=[EMBEDDING, E5], language_model=language_model_directory
        ).fit([*REVIEWS, *TEXTS], [*LABELS, *[None] * len(TEXTS)])
        for _ in range(2)
    )
    names = ["ensemble", "embedding models", EMBEDDING, E5, str(language_model_directory)]
    assert list(first.leaderboard_.index) == names
    assert first.leaderboard_.loc["ensemble", "status"] == "selected"
    expected = first.predict_proba(TEXTS)
    assert_close(second.predict_proba(TEXTS), expected)
    assert_close([first.predict_proba([text])[0] for text in TEXTS], expected)

    save_classifier(first, tmp_path / "saved")
    loaded = load_classifier(tmp_path / "saved")
    assert_close(loaded.predict_proba(TEXTS), expected)
    pd.testing.assert_frame_equal(loaded.leaderboard_, first.leaderboard_)


@pytest.fixture
def simulated_clock(monkeypatch):
    """Replace the models: a text takes 0.1 simulated seconds with MiniLM, and 1 with E5."""
    clock = {"seconds": 0.0, EMBEDDING: 0, E5: 0}
    generator = np.random.default_rng(0)

    def compute_outputs(candidate, texts):
        clock["seconds"] += len(texts) * (0.1 if candidate.model == EMBEDDING else 1)
        clock[candidate.model] += len(texts)
        return Outputs(*generator.normal(size=(2, len(texts), 1, 2)))

    monkeypatch.setattr(candidates, "compute_outputs", compute_outputs)
    monkeypatch.setattr(time, "perf_counter", lambda: clock["seconds"])
    return clock


@pytest.mark.parametrize(
    ("time_limit", "message"),
    [
        (5, r"1 of 2 models and \d\d of 300 texts"),
        (50, "1 of 2 models and 300 of 300 texts"),
        (250, r"2 of 2 models and 1\d\d of 300 texts"),
    ],
)
def test_fit_leaves_out_work_to_keep_to_the_time_limit(simulated_clock, time_limit, message):
    clf = create_classifier(embedding_model=[EMBEDDING, E5], time_limit=time_limit)
    with pytest.warns(UserWarning, match=message):
        clf.fit(["A film. " * 30] * 300, ["negative", "positive"] * 50 + [None] * 200)
    assert simulated_clock["seconds"] <= time_limit
    is_skipped = clf.leaderboard_.loc[E5, "status"] == "skipped: time_limit"
    assert is_skipped == message.startswith("1 of 2")


def test_without_a_time_limit_every_model_processes_every_text_once(simulated_clock):
    create_classifier(embedding_model=[EMBEDDING, E5]).fit(["A film. " * 30] * 400)
    assert simulated_clock[EMBEDDING] == simulated_clock[E5] == 400 + len(DESCRIPTIONS)


def test_student_imitates_its_teacher_and_leaves_the_shared_model_unchanged(support, tmp_path):
    texts, labels = support
    teacher = create_classifier(set(labels)).fit(texts, labels)
    shared = EmbeddingClassifier(set(labels), model=EMBEDDING)
    embeddings = shared.embed(TEXTS)
    student = teacher.distill(texts, model=EMBEDDING, epochs=1)
    assert np.mean(student.predict(texts) == teacher.predict(texts)) > 0.9
    assert np.abs(student.embed(TEXTS) - embeddings).max() > 1e-3
    assert_close(shared.embed(TEXTS), embeddings)
    save_classifier(student, tmp_path / "saved")
    loaded = load_classifier(tmp_path / "saved")
    assert_close(loaded.predict_proba(TEXTS), student.predict_proba(TEXTS))


def test_saved_e5_student_keeps_its_prefix(tmp_path):
    student = create_classifier().fit(REVIEWS, LABELS).distill(REVIEWS, epochs=0)
    save_classifier(student, tmp_path / "saved")
    expected = EmbeddingClassifier(DESCRIPTIONS, model=E5).embed(TEXTS)
    assert_close(load_classifier(tmp_path / "saved").embed(TEXTS), expected)


def test_long_texts_are_truncated_with_one_warning():
    clf, text = create_classifier().fit([]), "A wonderful experience. " * 10_000
    with pytest.warns(UserWarning) as records:
        actual = clf.predict_proba([text, text, "Meh"])
    assert [str(record.message) for record in records] == [
        "Truncated 2 of 3 texts to 1400 characters."
    ]
    assert_close(actual[0], clf.predict_proba([text[:1400]])[0])


def test_prediction_needs_a_fit_with_the_current_classes():
    with pytest.raises(NotFittedError, match="Call fit first"):
        create_classifier().predict(TEXTS)
    clf = create_classifier().fit([]).set_params(classes=["bad", "good"])
    with pytest.raises(NotFittedError, match="classes has changed"):
        clf.predict(TEXTS)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("time_limit", 0),
        ("time_limit", "60"),
        ("time_limit", np.nan),
        ("embedding_model", []),
        ("embedding_model", None),
        ("language_model", 3),
    ],
)
def test_invalid_parameter_is_named(name, value):
    with pytest.raises((TypeError, ValueError), match=f"{name} must be"):
        create_classifier(**{name: value}).fit([])


def test_masked_language_model_is_rejected(tmp_path):
    directory = save_pair(build_tiny_masked(BYTE_MASKED, position_count=2048), tmp_path)
    with pytest.raises(ValueError, match="language_model must be None or a causal model"):
        create_classifier(language_model=directory).fit([])


def test_distill_rejects_too_few_texts():
    with pytest.raises(ValueError, match="1 distinct texts for 2 classes"):
        create_classifier().fit([]).distill(["Meh", "Meh"])
