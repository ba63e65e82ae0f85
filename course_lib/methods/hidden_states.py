"""A prompt's label scores and its hidden states at the label slot, from one forward pass."""

import threading
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from course_lib.fast.architectures import find_architecture
from course_lib.fast.engine import InferenceEngine
from course_lib.methods.block_outputs import record_block_output
from course_lib.models.loading import is_loaded_pair, load_shared_model
from course_lib.prompting.tokenization import Prompt
from course_lib.scoring.causal import build_query
from course_lib.scoring.engine import TokenIds

# The blocks whose outputs are recorded, as fractions of the model's depth.
BLOCK_DEPTHS = (0.75, 0.875)


class RecordingEngine(InferenceEngine):
    """An inference engine that also returns hidden states."""

    def __init__(self, model: Any, device: torch.device) -> None:
        architecture = find_architecture(model)
        if architecture is None or architecture.is_masked or not architecture.supports_packing:
            raise ValueError(
                'language_model must be None or a causal model such as MODELS["chat"], of an '
                f"architecture that course_lib.fast can pack; got {model.name_or_path}."
            )
        super().__init__(model, architecture, device, use_float32=True)
        self._lock = threading.Lock()
        self._slot_positions: dict[TokenIds, int] = {}
        self._slot_states: dict[TokenIds, np.ndarray] = {}
        self._block_outputs: dict[float, Tensor] = {}
        for depth in BLOCK_DEPTHS:
            record_block_output(self.model, depth, self._block_outputs)

    def run_slots(
        self, prompts_by_slot: Sequence[list[Prompt]], prefix_ids: TokenIds
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return hidden states, slots × blocks × hidden size, and scores, slots × labels.

        Each slot has one prompt for each label. Prompts share the tokens that they begin with.
        """
        queries = [build_query(prompt) for prompts in prompts_by_slot for prompt in prompts]
        first_queries = queries[:: len(prompts_by_slot[0])]
        with self._lock:
            self._slot_positions = {item.input_ids: item.positions[0] for item in first_queries}
            self._slot_states = {}
            log_probs = self.compute_log_probs(queries, prefix_ids)
            states = np.stack([self._slot_states[item.input_ids] for item in first_queries])
        return states, np.reshape([sum(values) for values in log_probs], (len(states), -1))

    def _run_batch(self, batch: Any, *args: Any, **kwargs: Any) -> Tensor:
        logits = super()._run_batch(batch, *args, **kwargs)
        outputs = torch.cat(list(self._block_outputs.values()))  # blocks × tokens × hidden size
        for input_ids in batch.flat_indices.keys() & self._slot_positions.keys():
            position = self._slot_positions[input_ids] - batch.prefix_length
            state = outputs[:, batch.flat_indices[input_ids][position]]
            self._slot_states[input_ids] = state.cpu().numpy().copy()
        return logits


# One for each shared engine, which is replaced when its model changes. It holds the prefix cache.
_recording_engines: WeakKeyDictionary[Any, RecordingEngine] = WeakKeyDictionary()


def get_recording_engine(source: Any, shared_engine: Any) -> RecordingEngine:
    """Return the engine for a `model` parameter, given the engine that `resolve_model` returned."""
    if shared_engine not in _recording_engines:
        model, _ = source if is_loaded_pair(source) else load_shared_model(str(source))
        _recording_engines[shared_engine] = RecordingEngine(model, shared_engine.device)
    return _recording_engines[shared_engine]
