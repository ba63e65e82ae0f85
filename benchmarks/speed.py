"""Time PromptClassifier beside other tools, side by side in one run.

Each peer gets its texts sorted by length, and the batch size that was fastest on other texts. Every
repeat has new texts, and the results are compared with each other and with the plain scorer's.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version
from statistics import median
from typing import Any

import numpy as np
import psutil
from limit import count_block_flops, measure_peak_flops
from peers import PEERS
from recording import create_recorder
from scipy.special import softmax
from workloads import Workload, build_workloads

from course_lib import MODELS
from course_lib.fast import linear
from course_lib.models.loading import clone_model, load_shared_model
from course_lib.plain import plain_score

OURS = "course_lib"
CHECKED_PROMPT_COUNT = 12  # for each workload, against the plain scorer, which is slow
PACKING_BUDGET = linear.MAX_BYTES_WITH_PACKING
LIBRARY_BYTES = 700_000_000  # Python with torch, transformers and a tokenizer
DISTRIBUTIONS = {
    "lm-eval": "lm-eval",
    "promptzl": "promptzl",
    "ONNX Runtime": "onnxruntime",
    "OpenVINO": "openvino",
}
AVX2_ENVIRONMENT = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "FBGEMM_ENABLE_INSTRUCTIONS": "AVX2",
}
Tool = Callable[[list[str]], np.ndarray]


def iterate_text_sets(workload: Workload) -> Iterator[list[str]]:
    for start in range(0, len(workload.texts), workload.text_count):
        yield sorted(workload.texts[start : start + workload.text_count], key=len)


def time_tool(tool: Tool, texts: list[str], workload: Workload) -> tuple[float, np.ndarray]:
    calls = [[text] for text in texts] if workload.one_text_per_call else [texts]
    time.sleep(0.1)  # Lets the previous tool's threads stop spinning.
    start = time.perf_counter()
    results = [tool(call) for call in calls]
    return time.perf_counter() - start, np.concatenate(results)


def select_batch_size(peer: Any, texts: list[str], workload: Workload) -> int:
    if len(workload.batch_sizes) == 1:
        return workload.batch_sizes[0]
    return min(
        workload.batch_sizes,
        key=lambda size: time_tool(partial(peer, batch_size=size), texts, workload)[0],
    )


def measure_error(workload: Workload, texts: list[str]) -> float:
    """Return the largest difference between our log-probabilities and the plain scorer's."""
    pair = clone_model(MODELS[workload.role], "cpu")
    scores = workload.create_classifier().label_scores(texts)
    count = 2 if workload.demonstrations else CHECKED_PROMPT_COUNT
    errors = []
    for index in np.linspace(0, scores.size - 1, min(count, scores.size), dtype=int):
        row, column = divmod(index, scores.shape[1])
        before, word = workload.build_context(texts[row]) + " ", workload.label_words[column]
        expected = plain_score(*pair, before, word, ".", masked=workload.is_masked)
        errors.append(abs(scores[row, column] - expected))
    return max(errors)


def exclude_peers_from_memory_budget(workload: Workload) -> None:
    """Allow the packed weights that a process with only this model would get, and no more."""
    linear.release_packed_weights()
    model = load_shared_model(MODELS[workload.role])[0]
    own_bytes = LIBRARY_BYTES + sum(weight.nbytes for weight in model.parameters())
    other_bytes = psutil.Process().memory_info().rss - own_bytes
    linear.MAX_BYTES_WITH_PACKING = PACKING_BUDGET + other_bytes


def measure_workload(workload: Workload, peer_names: list[str]) -> dict[str, Any]:
    text_sets, clf = iterate_text_sets(workload), workload.create_classifier()
    trial_texts = next(text_sets)
    peers = {name: peer for name in peer_names if (peer := PEERS[name](workload))}
    tools: dict[str, Tool] = {OURS: lambda texts: softmax(clf.label_scores(texts), axis=1)}
    exclude_peers_from_memory_budget(workload)
    for _ in range(linear.MIN_CALLS_BEFORE_PACKING):  # Every tool is timed after a warm-up.
        expected = tools[OURS](trial_texts[:1])
        time_tool(tools[OURS], trial_texts, workload)
    batch_sizes = {}
    for name, peer in peers.items():
        # On one text a peer must agree with us: otherwise it has been given a different job.
        actual = peer(trial_texts[:1], workload.batch_sizes[0])
        np.testing.assert_allclose(actual, expected, atol=1e-4, err_msg=name)
        batch_sizes[name] = select_batch_size(peer, trial_texts, workload)
        tools[name] = partial(peer, batch_size=batch_sizes[name])

    seconds: dict[str, list[float]] = {name: [] for name in tools}
    disagreements, limit_fractions = dict.fromkeys(tools, 0.0), []
    for _ in range(workload.repeat_count):
        texts, probs = next(text_sets), {}
        peak_flops = measure_peak_flops(workload)
        for name, tool in tools.items():
            duration, probs[name] = time_tool(tool, texts, workload)
            seconds[name].append(duration)
            disagreements[name] = max(disagreements[name], abs(probs[name] - probs[OURS]).max())
        if workload.task == "zero-shot" and workload.device == "cpu":
            flops = count_block_flops(workload, texts) / seconds[OURS][-1]
            limit_fractions.append(flops / peak_flops)
    return {
        "text_count": workload.text_count,
        "texts_per_second": {
            name: workload.text_count / median(durations) for name, durations in seconds.items()
        },
        "ratios": {name: sorted(np.divide(seconds[name], seconds[OURS])) for name in peers},
        "limit_fractions": sorted(limit_fractions),
        "batch_sizes": batch_sizes,
        "largest_probability_difference": disagreements,
        "largest_difference_from_plain": measure_error(workload, texts),
    }


def print_table(rows: list[dict[str, Any]], peer_names: list[str]) -> None:
    print(f"\n| Work | Texts a second | {' | '.join(peer_names)} | Of the limit |")
    print("|---|" + "--:|" * (len(peer_names) + 2))
    for row in rows:
        ratios, fractions = row["ratios"], row["limit_fractions"]
        cells = [row["work"], f"{row['texts_per_second'][OURS]:.3g}"]
        cells += [f"{median(ratios[name]):.2f}×" if name in ratios else "" for name in peer_names]
        cells.append(f"{median(fractions):.0%}" if fractions else "")
        print(f"| {' | '.join(cells)} |")
    for row in rows:
        for name, difference in row["largest_probability_difference"].items():
            if difference > 1e-4:
                print(f"{name} differs from our probabilities by {difference:.1e}: {row['work']}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--peers", nargs="+", choices=list(PEERS), default=list(PEERS))
    parser.add_argument("--avx2", action="store_true", help="hold every library to AVX2")
    options = parser.parse_args()
    if options.avx2 and not AVX2_ENVIRONMENT.items() <= os.environ.items():
        # The libraries read these variables when they are imported.
        sys.exit(subprocess.call([sys.executable, *sys.argv], env=os.environ | AVX2_ENVIRONMENT))
    excluded = {"ONNX Runtime"} if options.avx2 else set()  # It cannot be held to AVX2.
    if options.device != "cpu":
        excluded |= {"ONNX Runtime", "OpenVINO"}
    peer_names = [name for name in options.peers if name not in excluded]

    suffix = "_avx2" if options.avx2 else "" if options.device == "cpu" else "_gpu"
    versions = {name: version(DISTRIBUTIONS[name]) for name in peer_names if name in DISTRIBUTIONS}
    workloads = {workload.name: workload for workload in build_workloads(options.device)}
    with create_recorder(__file__, f"speed{suffix}", peers=versions) as recorder:
        for name in workloads:
            recorder.run(lambda work: measure_workload(workloads[work], peer_names), work=name)
    print_table(recorder.rows, peer_names)
    largest_error = max(row["largest_difference_from_plain"] for row in recorder.rows)
    print(f"Largest difference from the plain scorer's log-probabilities: {largest_error:.1e}")
    sys.exit(largest_error > 1e-4)


if __name__ == "__main__":
    main()
