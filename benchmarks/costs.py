"""What the library costs where no peer does the same job: memory, growth, training and waits."""

import multiprocessing
import random
import resource
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import median
from typing import Any

import torch
from recording import create_recorder, measure_seconds
from waits import WIDGETS
from workloads import SENTIMENT, load_demonstrations, load_reviews

from course_lib import MODELS, PromptClassifier
from course_lib.models.loading import clone_model
from course_lib.plain import plain_score
from course_lib.training import fine_tune

TEMPLATE = "{text} It was {label}."
PHRASES = ["a waste of time", "not worth the ticket", "a real treat", "surprisingly good"]
CHAT = {"chat": True, "instruction": "Say what the reviewer thought of the film."}
PRODUCT_OPERATORS = (
    "aten::mm",
    "aten::addmm",
    "mkldnn::_linear_pointwise",
    "quantized::linear_dynamic_fp16",
)
REVIEWS = load_reviews()
Costs = dict[str, Any]


def create_warm_classifier(role: str, words: Any = SENTIMENT, **params: Any) -> PromptClassifier:
    clf = PromptClassifier(MODELS[role], TEMPLATE, words, device="cpu", **params)
    for text in REVIEWS[-3:]:
        clf.predict([text])
    return clf


def run_in_new_process(measure: Callable[..., Costs], *args: Any) -> Costs:
    """Add the peak memory of a process that does nothing else, imports and loading included."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(add_peak_memory, measure, *args).result()


def add_peak_memory(measure: Callable[..., Costs], *args: Any) -> Costs:
    costs = measure(*args)
    unit = 1 if sys.platform == "darwin" else 1024
    return costs | {"peak_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9}


def measure_growth(text_count: int) -> Costs:
    """Each text is four words drawn from SST-2, so that few are alike."""
    generator, words = random.Random(text_count), " ".join(REVIEWS).split()
    texts = [" ".join(generator.choices(words, k=4)) for _ in range(text_count)]
    return {"seconds": measure_seconds(create_warm_classifier("causal_small").predict, texts)}


def measure_large_model() -> Costs:
    clf = PromptClassifier(MODELS["chat_large"], TEMPLATE, SENTIMENT, device="cpu")
    return {"seconds": measure_seconds(clf.predict, REVIEWS[:26])}


def measure_conversion_cost() -> Costs:
    """Compare weights kept in bfloat16 with a float32 copy: the speed ratio, and the scores."""
    stored = PromptClassifier(MODELS["chat_large"], TEMPLATE, SENTIMENT, device="cpu")
    copied = PromptClassifier(clone_model(stored.model, "cpu"), TEMPLATE, SENTIMENT)
    difference = abs(stored.label_scores(REVIEWS[-1:]) - copied.label_scores(REVIEWS[-1:])).max()
    costs: Costs = {"largest_difference": difference}
    for name, text_count in (("batch_ratios", 12), ("one_text_ratios", 1)):
        costs[name] = []
        for start in (0, 12, 24):
            texts = REVIEWS[start : start + text_count]
            seconds = [measure_seconds(clf.predict, texts) for clf in (copied, stored)]
            costs[name].append(seconds[0] / seconds[1])
    return costs


def measure_many_shot() -> Costs:
    """Time calls of one text with 64 demonstrations, in turn with zero-shot calls."""
    zero_shot = create_warm_classifier("modern")
    many_shot = PromptClassifier(zero_shot.model, TEMPLATE, SENTIMENT, shots=64, device="cpu")
    many_shot.fit(*zip(*load_demonstrations(64), strict=True))
    first_seconds = measure_seconds(many_shot.predict, REVIEWS[-1:])
    pairs = [
        [measure_seconds(clf.predict, [text]) for clf in (many_shot, zero_shot)]
        for text in REVIEWS[:11]
    ]
    return {
        "prefix_tokens": len(many_shot.build_scorer().encoder.prefix_ids),
        "first_seconds": first_seconds,
        "seconds": median(many for many, _ in pairs),
        "zero_shot_seconds": median(zero for _, zero in pairs),
        "ratio": median(many / zero for many, zero in pairs),
    }


def profile_calls(role: str, text_count: int, call_count: int) -> Costs:
    """Return the fractions of the time spent in matrix products and in attention."""
    clf = create_warm_classifier(role)
    calls = [REVIEWS[index * text_count :][:text_count] for index in range(call_count)]
    with torch.profiler.profile() as profile:
        seconds = measure_seconds(lambda: [clf.predict(texts) for texts in calls])
    fractions = {
        event.key: event.self_cpu_time_total / 1e6 / seconds for event in profile.key_averages()
    }
    return {
        "products": sum(fractions.get(name, 0) for name in PRODUCT_OPERATORS),
        "attention": sum(value for name, value in fractions.items() if "attention" in name),
        "all_operators": sum(fractions.values()),
    }


def compare_with_plain(role: str, words: list[str], text_count: int, **params: Any) -> Costs:
    clf = create_warm_classifier(role, {word: word for word in words}, **params)
    seconds = measure_seconds(clf.predict, REVIEWS[:text_count])
    pair, is_masked = clone_model(MODELS[role], "cpu"), role == "masked"
    texts = REVIEWS[: text_count // 4]
    contexts = [f"{text} It was " if is_masked else f"{clf.prompt(text)} " for text in texts]
    plain_seconds = measure_seconds(
        lambda: [
            plain_score(*pair, x, word, ".", masked=is_masked) for x in contexts for word in words
        ]
    )
    return {
        "texts_per_second": text_count / seconds,
        "plain_texts_per_second": len(texts) / plain_seconds,
    }


def measure_huge_text() -> Costs:
    """Time everything but the forward pass, for a text of 5 MB."""
    text = (" ".join(REVIEWS) * 60)[:5_000_000]
    return {"seconds": measure_seconds(create_warm_classifier("masked").prompt, text)}


def measure_training() -> Costs:
    texts, labels = zip(*load_demonstrations(32), strict=True)
    return {"seconds": measure_seconds(fine_tune, create_warm_classifier("masked"), texts, labels)}


def measure_widget(name: str) -> Costs:
    control, values = WIDGETS[name](REVIEWS[:5])
    return {"seconds": median(measure_seconds(setattr, control, "value", v) for v in values)}


def measure_startup(code: str) -> Costs:
    command = [sys.executable, "-c", code]
    return {"seconds": min(measure_seconds(subprocess.check_call, command) for _ in range(2))}


IMPORT = "from course_lib import PromptClassifier"
FIRST_CALL = f"PromptClassifier({MODELS['masked']!r}, {TEMPLATE!r}, {SENTIMENT}).predict(['Fun.'])"
JOBS: dict[str, Callable[[], Costs]] = {
    "1.7B, memory": partial(run_in_new_process, measure_large_model),
    "500 texts": partial(run_in_new_process, measure_growth, 500),
    "5,000 texts": partial(run_in_new_process, measure_growth, 5_000),
    "1.7B, speed": measure_conversion_cost,
    "64 demonstrations": measure_many_shot,
    "profile, SmolLM2-360M": partial(profile_calls, "modern", 26, 1),
    "profile, GPT-2": partial(profile_calls, "causal", 52, 1),
    "profile, GPT-2, one text": partial(profile_calls, "causal", 1, 12),
    "profile, RoBERTa": partial(profile_calls, "masked", 52, 1),
    "profile, RoBERTa, one text": partial(profile_calls, "masked", 1, 12),
    "masked, 4 phrases": partial(compare_with_plain, "masked", PHRASES, 8),
    "5 MB text": measure_huge_text,
    "fine_tune, 32 examples": measure_training,
    "chat, 135M": partial(compare_with_plain, "chat_small", ["terrible", "great"], 32, **CHAT),
    **{name: partial(measure_widget, name) for name in WIDGETS},
    "import course_lib": partial(measure_startup, "import course_lib"),
    "import PromptClassifier": partial(measure_startup, IMPORT),
    "first prediction": partial(measure_startup, f"{IMPORT}; {FIRST_CALL}"),
}

if __name__ == "__main__":
    with create_recorder(__file__, "costs") as recorder:
        for name in JOBS:
            recorder.run(lambda work: JOBS[work](), work=name)
