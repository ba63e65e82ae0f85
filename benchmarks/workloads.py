"""The jobs that the speed benchmark times."""

from dataclasses import dataclass, field, replace

from course_lib import MODELS, PromptClassifier, load_task, sample

SENTIMENT = {"negative": "terrible", "positive": "great"}
MODEL_NAMES = {"masked": "RoBERTa-base", "causal": "GPT-2", "modern": "SmolLM2-360M"}


@dataclass
class Workload:
    task: str
    role: str
    texts: list[str]  # Each timed call takes texts from here that no earlier call has had.
    text_count: int
    batch_sizes: tuple[int, ...]  # those tried for each peer
    verbalizer: dict[str, str] = field(default_factory=SENTIMENT.copy)
    cue: str = " It was"
    demonstrations: list[tuple[str, str]] = field(default_factory=list)
    one_text_per_call: bool = False
    repeat_count: int = 3  # More where a repeat is one short call, whose time varies most.
    device: str = "cpu"

    @property
    def name(self) -> str:
        return f"{MODEL_NAMES[self.role]}, {self.task}"

    @property
    def is_masked(self) -> bool:
        return self.role == "masked"

    @property
    def label_words(self) -> list[str]:
        return [self.verbalizer[label] for label in sorted(self.verbalizer)]

    def build_context(self, text: str) -> str:
        """Return what comes before the slot, for the tools that take a finished prompt."""
        blocks = [f"{x}{self.cue} {self.verbalizer[y]}.\n\n" for x, y in self.demonstrations]
        return "".join(blocks) + text + self.cue

    def create_classifier(self) -> PromptClassifier:
        clf = PromptClassifier(
            MODELS[self.role],
            f"{{text}}{self.cue} {{label}}.",
            self.verbalizer,
            shots=len(self.demonstrations),
            device=self.device,
        )
        return clf.fit([x for x, _ in self.demonstrations], [y for _, y in self.demonstrations])


def load_reviews() -> list[str]:
    return list(sample(load_task("reviews", benchmark=True)["test"], 872)["text"])


def load_demonstrations(count: int) -> list[tuple[str, str]]:
    examples = sample(load_task("reviews", benchmark=True)["train"], count)
    return list(zip(examples["text"], examples["label"], strict=True))


def build_workloads(device: str = "cpu") -> list[Workload]:
    """Return the workloads, with those of one model together."""
    reviews, demonstrations = load_reviews(), load_demonstrations(8)
    pages = [" ".join(reviews[start : start + 14]) for start in range(0, len(reviews) - 14, 14)]
    banking = load_task("banking", benchmark=True)["test"]
    messages = list(sample(banking, 200)["text"])
    intents = {label: label.replace("_", " ").lower() for label in set(banking["label"])}
    intent_cue = " This message is about"
    workloads = [
        Workload("zero-shot", "masked", reviews, 64, (8, 16)),
        Workload("page-long texts", "masked", pages, 2, (1, 2), repeat_count=9),
        Workload("one text a call", "masked", reviews, 12, (1,), one_text_per_call=True),
        Workload("zero-shot", "causal", reviews, 64, (8, 16)),
        Workload("page-long texts", "causal", pages, 2, (1, 2), repeat_count=9),
        Workload("one text a call", "causal", reviews, 12, (1,), one_text_per_call=True),
        Workload("8 demonstrations", "causal", reviews, 10, (1, 2), demonstrations=demonstrations),
        Workload(
            "77 label phrases", "causal", messages, 1, (16,), intents, intent_cue, repeat_count=9
        ),
        Workload("zero-shot", "modern", reviews, 32, (4, 8)),
        Workload("one text a call", "modern", reviews, 6, (1,), one_text_per_call=True),
        Workload("8 demonstrations", "modern", reviews, 6, (2,), demonstrations=demonstrations),
    ]
    if device == "cpu":
        return workloads
    # A GPU needs more texts and larger batches to be busy.
    return [
        replace(workload, device=device)
        if workload.one_text_per_call
        else replace(
            workload,
            device=device,
            text_count=len(workload.texts) // 4,
            batch_sizes=(16, 64, 256),
            repeat_count=3,
        )
        for workload in workloads
    ]
