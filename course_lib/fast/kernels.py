"""The kernels for float32 matrix products on a CPU, ranked by timing them on this machine.

PyTorch ships a default library, oneDNN and FBGEMM. One can be twice as fast as another, depending
on the processor, the number of rows and the layout of the weight. FBGEMM stores the weight in
float16, which halves the memory traffic, and still multiplies and adds in float32.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal, get_args

import torch
from torch import Tensor
from torch.nn import functional as F

Kernel = Literal["default", "onednn", "onednn_packed", "fbgemm_packed"]
PACKED_KERNELS = ("onednn_packed", "fbgemm_packed")

# Below this, another kernel takes longer to start than it saves over the default.
MIN_TUNED_MULTIPLICATIONS = 4_000_000
# With fewer rows, reading the weight takes much of the time.
MIN_LARGE_ROW_COUNT = 128
# A kernel must be this much faster than a simpler one, so that noise does not decide.
MIN_SPEEDUP = 1.05
_CHECKED_ROW_COUNT = 256  # at a time, so that the check needs little memory
_TIMING_ROUNDS = 5
# Kernels are timed again at these uses, so that one busy moment cannot decide for good.
_TIMED_USES = (100, 400, 4000)


@dataclass
class _Timings:
    best_seconds: dict[Kernel, float] = field(default_factory=dict)
    use_count: int = 0


_timings: defaultdict[tuple[bool, bool], _Timings] = defaultdict(_Timings)
_is_deterministic = ContextVar("is_deterministic", default=False)


def run_kernel(kernel: Kernel, x: Tensor, weight: Any, bias: Tensor | None) -> Tensor:
    """Return x @ weight.T + bias. `weight` comes from `prepare_weight`."""
    if kernel == "default":
        return F.linear(x, weight, bias)
    if kernel == "fbgemm_packed":
        product = torch.ops.quantized.linear_dynamic_fp16(x, weight)
        return product if bias is None else product.add_(bias)
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


def prepare_weight(kernel: Kernel, weight: Tensor) -> Any:
    """Return the weight, or for a packed kernel a copy in that kernel's blocked layout."""
    if kernel == "onednn_packed":
        return torch.ops.mkldnn._reorder_linear_weight(weight, MIN_LARGE_ROW_COUNT)
    if kernel == "fbgemm_packed":
        return torch.ops.quantized.linear_prepack_fp16(weight, None)
    return weight


def is_lossless(kernel: Kernel, weight: Tensor) -> bool:
    """Return True if the kernel's copy of the weight would be right to float32 precision.

    Float16 holds the weights of a model that was trained in half precision, such as RoBERTa or
    SmolLM2, whatever dtype they are loaded in. It does not hold GPT-2's.
    """
    if kernel != "fbgemm_packed":
        return True
    tolerance = torch.finfo(torch.float32).eps * weight.abs().max()
    return all(
        (rows.half().float() - rows).abs().max() <= tolerance
        for rows in weight.split(_CHECKED_ROW_COUNT)
    )


def select_kernels(x: Tensor, weight: Tensor) -> tuple[Kernel, ...]:
    """Return the kernels worth using for this product, fastest first."""
    is_large_enough = x.numel() * len(weight) >= MIN_TUNED_MULTIPLICATIONS
    if not (is_large_enough and x.is_cpu and x.dtype == weight.dtype == torch.float32):
        return ("default",)
    if _is_deterministic.get():
        # oneDNN is slow on a transposed weight, and packing depends on earlier calls.
        use_onednn = weight.is_contiguous() and "onednn" in find_usable_kernels()
        return ("onednn",) if use_onednn else ("default",)
    has_many_rows = x.numel() // x.shape[-1] >= MIN_LARGE_ROW_COUNT
    return rank_kernels(has_many_rows, is_transposed=not weight.is_contiguous())


@contextmanager
def use_deterministic_kernels() -> Iterator[None]:
    """Select kernels without timing them, so that every process rounds in the same way."""
    reset_token = _is_deterministic.set(True)
    try:
        yield
    finally:
        _is_deterministic.reset(reset_token)


def rank_kernels(has_many_rows: bool, is_transposed: bool) -> tuple[Kernel, ...]:
    """Return the default kernel, preceded by each that has been clearly faster."""
    product = has_many_rows, is_transposed
    timings = _timings[product]
    if timings.use_count in _TIMED_USES or not timings.best_seconds:
        timings.best_seconds = {
            kernel: min(seconds, timings.best_seconds.get(kernel, seconds))
            for kernel, seconds in time_kernels(*product).items()
        }
    timings.use_count += 1
    ranking: list[Kernel] = []
    for kernel, seconds in timings.best_seconds.items():
        if not ranking or seconds * MIN_SPEEDUP < timings.best_seconds[ranking[0]]:
            ranking.insert(0, kernel)
    return tuple(ranking)


@torch.no_grad()
def time_kernels(has_many_rows: bool, is_transposed: bool) -> dict[Kernel, float]:
    """Time each working kernel on a typical product. This takes up to a few tenths of a second."""
    retain_freed_memory()
    generator = torch.Generator().manual_seed(0)
    x = torch.rand(256 if has_many_rows else 32, 768, generator=generator, dtype=torch.float32)
    weight = torch.rand(768, 3072, generator=generator, dtype=torch.float32).T
    weight = weight if is_transposed else weight.contiguous()
    weights = {kernel: prepare_weight(kernel, weight) for kernel in find_usable_kernels()}

    best_seconds = dict.fromkeys(weights, float("inf"))
    for _ in range(_TIMING_ROUNDS):
        for kernel, kernel_weight in weights.items():
            start = time.perf_counter()
            run_kernel(kernel, x, kernel_weight, None)
            best_seconds[kernel] = min(best_seconds[kernel], time.perf_counter() - start)
    return best_seconds


def retain_freed_memory() -> None:
    """Keep glibc from returning activations to the system after every layer.

    It keeps up to twice the largest block that it has unmapped, if that is under 32 MiB. Without
    this, page faults can take a quarter of a call. The block is never touched, so it costs nothing.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)


@cache
def find_usable_kernels() -> tuple[Kernel, ...]:
    """Return the kernels that agree with the default. Their operators are private, and may go."""
    x, weight = (torch.arange(-1024, 1024, dtype=torch.float32) / 1024).view(2, 32, 32)
    expected = run_kernel("default", x, weight, weight[0])
    usable: list[Kernel] = []
    for kernel in get_args(Kernel):
        with suppress(AttributeError, RuntimeError, TypeError):
            actual = run_kernel(kernel, x, prepare_weight(kernel, weight), weight[0])
            if actual.shape == expected.shape and actual.allclose(expected, atol=1e-5):
                usable.append(kernel)
    return tuple(usable)
