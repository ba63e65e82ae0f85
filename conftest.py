import os

import joblib
import psutil
import pytest

from tools.quiet import QUIET

pytest_plugins = ["lesson_plugin"]
os.environ.update(QUIET)
# A lesson's kernel, and the models that the worker's own tests have left in memory.
BYTES_PER_WORKER, MAX_WORKERS = 7 * 10**9, 4


def pytest_xdist_auto_num_workers(config):
    """Run whole files side by side, as far as memory allows. Named files run one at a time."""
    core_count = joblib.cpu_count(only_physical_cores=True)
    memory_limit = psutil.virtual_memory().available // BYTES_PER_WORKER
    worker_count = min(core_count, memory_limit, MAX_WORKERS)
    if worker_count < 2 or config.args_source == config.ArgsSource.ARGS:
        return 0
    os.environ.setdefault("OMP_NUM_THREADS", str(core_count // worker_count))
    return worker_count


def pytest_runtest_setup(item):
    if item.get_closest_marker("benchmark_data") and not os.getenv("COURSE_DATA_DIR"):
        pytest.skip("set COURSE_DATA_DIR to a directory that holds the public benchmarks")
