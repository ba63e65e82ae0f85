"""The models that `AutoClassifier` combines, and what each one computes for a text."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.preprocessing import normalize

from course_lib.classifier import PromptClassifier
from course_lib.methods.described import describe_classes
from course_lib.methods.embedding import EmbeddingClassifier, compute_embeddings
from course_lib.methods.ensemble import Outputs
from course_lib.methods.first_token import encode_with_first_token
from course_lib.methods.hidden_states import get_recording_engine
from course_lib.models.encoders import resolve_embedding_model
from course_lib.models.language_model import resolve_model
from course_lib.prompting.tokenization import get_prompt_tokenizer
from course_lib.template import Template

Candidate = EmbeddingClassifier | PromptClassifier

# A class's prototype is the mean embedding of its name and its description in these templates.
PROTOTYPE_TEMPLATES = ("{}", "This text is about {}.", "Category: {}")
INSTRUCTION = "Choose the category that fits each text best."
# Demonstrations of the format, from unrelated tasks: the categories, a text, and its category.
FORMAT_DEMONSTRATIONS = (
    ("cooking; gardening; travel", "Prune the roses before the first frost.", "gardening"),
    (
        "a complaint; a greeting; an invitation; an apology",
        "Sorry that I missed your call yesterday.",
        "an apology",
    ),
    ("urgent; not urgent", "The server room is flooding, come now!", "urgent"),
    (
        "law; music; chemistry; medicine; history",
        "Add the acid slowly until the solution turns pink.",
        "chemistry",
    ),
)
TASK_FORMAT = "Categories: {}\nText: {}\nCategory: {}"
# A second ending of the same prompt, which makes the model summarise the text in one token.
CATEGORY_ENDING, SUMMARY_ENDING = "Category: {label}", "In one word: {label}"
# A token of a description costs as much as a token of the text, so at most this many are scored.
MAX_LABEL_TOKENS = 128
# With more classes the prompt is not used: it would list them all, and score few tokens of each.
MAX_PROMPT_CLASSES = 20
NGRAM_FEATURE_COUNT = 4096


def create_embedding_candidate(
    description_of: Mapping[Any, str], model: Any, device: Any
) -> EmbeddingClassifier:
    """Return a zero-shot classifier whose `coef_` holds each class's prototype."""
    candidate = EmbeddingClassifier(dict(description_of), model=model, device=device)
    texts, class_indices = [], []
    phrase_pairs = zip(description_of.values(), list_names(description_of), strict=True)
    for class_index, phrases in enumerate(phrase_pairs):
        for phrase in dict.fromkeys(phrases):
            texts += [template.format(phrase) for template in PROTOTYPE_TEMPLATES]
            class_indices += [class_index] * len(PROTOTYPE_TEMPLATES)
    prototypes = normalize(np.eye(len(description_of))[class_indices].T @ candidate.embed(texts))
    return candidate.set_head(prototypes, np.zeros(len(prototypes)))


def create_prompt_candidate(
    description_of: Mapping[Any, str], model: Any, device: Any
) -> PromptClassifier:
    """Return a zero-shot classifier whose prompt shows the format and then lists the classes."""
    blocks = [INSTRUCTION, *(TASK_FORMAT.format(*item) for item in FORMAT_DEMONSTRATIONS)]
    tokenizer = get_prompt_tokenizer(resolve_model(model, device).tokenizer)
    categories = tokenizer.escape_special_tokens("; ".join(description_of.values()))
    return PromptClassifier(
        model,
        TASK_FORMAT.format(categories.replace("{", "{{").replace("}", "}}"), "{text}", "{label}"),
        dict(description_of),
        instruction="\n\n".join(blocks),
        device=device,
    )


def get_descriptions(candidate: Candidate) -> dict[Any, str]:
    is_embedding = isinstance(candidate, EmbeddingClassifier)
    return describe_classes(candidate.get_params()["classes" if is_embedding else "verbalizer"])


def list_names(description_of: Mapping[Any, str]) -> list[str]:
    """Return each class's name with spaces for underscores, or its description if it has none."""
    return [
        (label.replace("_", " ").strip() if isinstance(label, str) else "") or description
        for label, description in description_of.items()
    ]


def compute_outputs(candidate: Candidate, texts: list[str]) -> Outputs:
    """Run the candidate's model once on each text."""
    if isinstance(candidate, PromptClassifier):
        return _compute_prompt_outputs(candidate, texts)
    model = resolve_embedding_model(candidate.model, candidate.device)
    features = compute_embeddings(model, texts, encode_with_first_token)
    return Outputs(features, features[:, :1] @ candidate.coef_.T)


def compute_ngram_outputs(texts: Sequence[str], class_count: int) -> Outputs:
    """Return hashed unigrams and bigrams, with no scores. Punctuation and the start are tokens."""
    vectorizer = HashingVectorizer(
        token_pattern=r"\w+|\S", ngram_range=(1, 2), n_features=NGRAM_FEATURE_COUNT, norm=None
    )
    features = normalize(vectorizer.transform(f"^ {text}" for text in texts).sign())
    return Outputs(
        features.toarray().astype(np.float32)[:, None], np.empty((len(texts), 0, class_count))
    )


def _compute_prompt_outputs(candidate: PromptClassifier, texts: list[str]) -> Outputs:
    """Score the descriptions after one ending, and each name's first token after the other."""
    encoder, names = candidate.build_scorer().encoder, list_names(get_descriptions(candidate))
    engine = get_recording_engine(candidate.model, encoder.lm.engine)
    summary_template = Template(candidate.template.removesuffix(CATEGORY_ENDING) + SUMMARY_ENDING)
    distinct_names = list(dict.fromkeys(names))
    summary_encoder = replace(encoder, template=summary_template, words=distinct_names)
    examples = [{"text": text} for text in texts]
    label_length = MAX_LABEL_TOKENS // len(names)
    prompts_by_slot = []
    for prompts, summary_prompts in zip(
        encoder.encode_all(examples), summary_encoder.encode_all(examples), strict=True
    ):
        name_prompts = [summary_prompts[distinct_names.index(name)] for name in names]
        prompts_by_slot += [
            [prompt._replace(label=prompt.label[:label_length]) for prompt in prompts],
            [prompt._replace(label=prompt.label[:1]) for prompt in name_prompts],
        ]
    states, scores = engine.run_slots(prompts_by_slot, encoder.prefix_ids)
    states /= np.linalg.norm(states, axis=2, keepdims=True)  # Later blocks have larger outputs.
    return Outputs(states.reshape(len(texts), 2, -1), scores.reshape(len(texts), 2, -1))
