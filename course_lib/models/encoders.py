"""Loading sentence embedding models and natural language inference (NLI) models."""

import os
import re
from typing import Any

import torch
import transformers as hf

from course_lib.models.checkpoints import open_model_directory, read_config, read_tokenizer
from course_lib.models.devices import select_device
from course_lib.models.loading import is_loaded_pair, load_shared_encoder

# The E5 models need this before every text. Their model cards say so, but their configs do not.
E5_ID_PATTERN, E5_PREFIX = re.compile("intfloat/(multilingual-)?e5-(small|base|large)"), "query: "


def resolve_embedding_model(source: Any, device: Any = None) -> Any:
    """Return the `SentenceTransformer` for a Hub id or a directory. A loaded one is returned."""
    if isinstance(source, str | os.PathLike):
        return load_shared_encoder(str(source), read_embedding_model, select_device(device))[0]
    if not hasattr(source, "encode"):
        raise TypeError(
            "model must be a Hub id, a directory or a SentenceTransformer; "
            f"got a {type(source).__name__}."
        )
    return source


def resolve_nli_model(source: Any, device: Any = None) -> tuple[Any, Any]:
    """Return `(model, tokenizer)` for a Hub id or a directory. A loaded pair is returned."""
    if is_loaded_pair(source):
        return source
    return load_shared_encoder(str(source), read_nli_model, select_device(device))


def read_embedding_model(name: str) -> tuple[Any, Any]:
    """Return a new `SentenceTransformer` in float32 on the CPU, and its tokenizer."""
    from sentence_transformers import SentenceTransformer  # This import takes seconds.

    with (
        open_model_directory(name, required_file="modules.json") as directory,
        torch.inference_mode(False),
    ):
        if not (directory / "modules.json").exists():
            raise ValueError(
                f"{name} is not a sentence-transformers model: it has no modules.json. "
                'Choose one such as MODELS["embedding"].'
            )
        model = SentenceTransformer(
            str(directory),
            device="cpu",
            local_files_only=True,
            trust_remote_code=False,
            model_kwargs={"dtype": torch.float32},
            processor_kwargs={"split_special_tokens": True},
        )
    if E5_ID_PATTERN.match(name):
        model.prompts["query"], model.default_prompt_name = E5_PREFIX, "query"
    return model.eval(), model.tokenizer


def get_default_prompt(model: Any) -> str:
    """Return the text that a `SentenceTransformer` puts before every input."""
    return model.prompts.get(model.default_prompt_name) or ""


def preprocess_texts(model: Any, texts: list[str]) -> dict[str, Any]:
    """Return the inputs of a `SentenceTransformer`'s forward pass, on its device."""
    from sentence_transformers.util import batch_to_device

    return batch_to_device(model.preprocess(texts, prompt=get_default_prompt(model)), model.device)


def read_nli_model(name: str) -> tuple[Any, Any]:
    """Return a new sequence classification model in float32 on the CPU, and its tokenizer."""
    find_nli_outputs(read_config(name), name)  # Fail before the weights are downloaded.
    with open_model_directory(name) as directory, torch.inference_mode(False):
        model = hf.AutoModelForSequenceClassification.from_pretrained(
            directory, dtype=torch.float32, trust_remote_code=False
        )
    return model, read_tokenizer(name)


def find_nli_outputs(config: Any, name: str) -> tuple[int, int]:
    """Return the indices of the entailment logit and the contradiction logit."""
    index_of = {label.lower(): int(index) for index, label in config.id2label.items()}
    entailment = [index for label, index in index_of.items() if label.startswith("entail")]
    if not entailment:
        raise ValueError(
            f"{name} is not an NLI model: its labels {list(index_of)!s:.100} do not include "
            '"entailment". Choose one such as MODELS["nli"].'
        )
    # A model with two outputs has "not_entailment" in place of "contradiction".
    return entailment[0], index_of.get("contradiction", -1 if entailment[0] == 0 else 0)
