"""Measuring calls and whole processes, and printing Markdown tables. Memory needs Linux."""

import ctypes
import gc
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

# Starting Dask workers leaves one-thread settings in the environment, which would slow processes.
ENVIRONMENT = dict(os.environ)


class Run(NamedTuple):
    seconds: float
    memory: float  # peak bytes: what a call added, or all of a process
    result: Any = None
    error: float | None = None

    def judged(self, judge):
        return self._replace(result=None, error=float(judge(self.result)))


class Line(NamedTuple):
    """One comparison. `target` is the ratio of times that we aim for, if there is one."""

    work: str
    peer: str
    theirs: Run
    ours: Run
    target: float | None = 2

    @property
    def ratio(self):
        return self.theirs.seconds / self.ours.seconds


def _status(name):
    return 1024 * int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def reset_peak():
    """Returns the memory in use, from which `peak` then counts."""
    gc.collect()
    if arrow := sys.modules.get("pyarrow"):
        arrow.default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return _status("VmRSS")


def peak():
    return _status("VmHWM")


def measure(function, *arguments, seconds=3, most=7):
    """The best of as many calls as start within `seconds`, with the last result."""
    time.sleep(0.2)  # until BLAS's threads stop spinning
    before, times, result = reset_peak(), [], None
    while not times or (sum(times) < seconds and len(times) < most):
        del result
        started = time.perf_counter()
        result = function(*arguments)
        times.append(time.perf_counter() - started)
        if len(times) == 1:
            memory = peak() - before
    return Run(min(times), memory, result)


def median(runs):
    seconds, memory, wrong = np.median([(r.seconds, r.memory, r.error) for r in runs], axis=0)
    return Run(seconds, memory, None, wrong)


def python(*arguments):
    """Run a whole Python process. The result is what it printed."""
    started = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=ENVIRONMENT)
    if done.returncode:
        sys.exit(done.stderr)
    return Run(time.perf_counter() - started, 0, done.stdout)


def job(data, *settings, read=None):
    """`scalekpca fit` as a process. The result is its summary, or `read` of its output folder."""
    with tempfile.TemporaryDirectory() as folder:
        run = python(
            "-m", "scalekpca", "fit", data, "-o", folder, *(f"--set={s}" for s in settings)
        )
        summary = json.loads(Path(folder, "summary.json").read_text())
        result = read(Path(folder)) if read else summary
        return Run(run.seconds, summary["peak_memory_bytes"], result)


def error(values, true):
    return np.abs(np.asarray(values) / true - 1).max()


def variances(scores):
    """The eigenvalues, from the training rows' scores."""
    return np.square(scores, dtype=float).sum(axis=0)


def megabytes(size):
    return f"{size / 1e6:,.0f}"


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def chosen(*benchmarks):
    """The benchmarks named on the command line, or all."""
    by_name = {benchmark.__name__: benchmark for benchmark in benchmarks}
    if not set(sys.argv[1:]) <= set(by_name):
        sys.exit(f"Choose from: {', '.join(by_name)}")
    return [by_name[name] for name in sys.argv[1:] or by_name]


def main(*benchmarks):
    for benchmark in chosen(*benchmarks):
        benchmark()
