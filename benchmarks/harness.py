"""Timing, running jobs as whole processes, and printing Markdown tables."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np


def best_of(repeats, function, *arguments):
    """The shortest time, and the last result."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = function(*arguments)
        times.append(time.perf_counter() - started)
    return min(times), result


def run_job(data, *settings):
    """The wall time of `scalekpca fit` as a process, and its summary."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "scalekpca", "fit", str(data), "-o", folder]
        command += [f"--set={setting}" for setting in settings]
        seconds, done = best_of(1, lambda: subprocess.run(command, capture_output=True, text=True))
        if done.returncode:
            sys.exit(done.stderr)
        return seconds, json.loads(Path(folder, "summary.json").read_text())


def error(values, true):
    return np.abs(np.asarray(values) / true - 1).max()


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def main(*benchmarks):
    """Run the benchmarks named on the command line, or all."""
    by_name = {benchmark.__name__: benchmark for benchmark in benchmarks}
    for name in sys.argv[1:] or by_name:
        if name not in by_name:
            sys.exit(f"Choose from: {', '.join(by_name)}")
        by_name[name]()
