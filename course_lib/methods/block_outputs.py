"""Recording the hidden states that a transformer block returns."""

from typing import Any

from torch import Tensor
from torch.utils.hooks import RemovableHandle

from course_lib.fast.architectures import get_blocks


def record_block_output(model: Any, depth: float, outputs: dict[float, Tensor]) -> RemovableHandle:
    """Set `outputs[depth]` on every forward pass. `depth` is a fraction of the number of blocks."""

    def store_output(block: Any, inputs: Any, output: Any) -> None:
        outputs[depth] = output[0] if isinstance(output, tuple) else output

    blocks = get_blocks(model)
    return blocks[round(depth * len(blocks)) - 1].register_forward_hook(store_output)
