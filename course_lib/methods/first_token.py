"""An embedding model's sentence embedding and its first token's hidden state, from one pass.

A sentence embedding mostly encodes a text's subject. The first token's hidden state encodes what
kind of sentence it begins, such as a question about a place or about a number.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from course_lib.fast.packing import count_shared_tokens
from course_lib.methods.block_outputs import record_block_output
from course_lib.models.encoders import get_default_prompt, preprocess_texts

# The block whose output is used, as a fraction of the depth. Later ones encode mostly the subject.
BLOCK_DEPTH = 0.8


@torch.inference_mode()
def encode_with_first_token(model: Any, texts: list[str]) -> np.ndarray:
    """Return texts × 2 × size: the embeddings, then the hidden states, each of unit length."""
    prompt = get_default_prompt(model)
    inputs = preprocess_texts(model, texts)
    # A text begins after any left padding, the special tokens and the prompt.
    offset = count_shared_tokens(*model.tokenizer([f"{prompt}a", f"{prompt}b"])["input_ids"])
    mask = inputs["attention_mask"]
    positions = mask.argmax(dim=1) + (mask.sum(dim=1) - 1).clamp(max=offset)

    block_outputs: dict[float, Tensor] = {}
    with record_block_output(model.transformers_model, BLOCK_DEPTH, block_outputs):
        embeddings = model(inputs)["sentence_embedding"]
    states = block_outputs[BLOCK_DEPTH][range(len(texts)), positions]
    views = pad_sequence([embeddings.T, states.T])  # A projection layer can make the sizes differ.
    return F.normalize(views.permute(2, 1, 0), dim=2).numpy(force=True)
