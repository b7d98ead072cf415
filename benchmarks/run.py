"""Every feature beside its peer: python benchmarks/run.py [GROUP ...]

It prints the tables of docs/performance.md, and draws its chart from each group's latest run.
"""

import json
from pathlib import Path

import datasets
import exact
import files
import interfaces
import kernels
import nystrom
from harness import chosen, header, megabytes, row
from matplotlib.figure import Figure

GROUPS = [
    *(exact.exact, exact.small, exact.transform, exact.sweep, nystrom.nystrom),
    *(kernels.kernels, kernels.sparse, interfaces.interfaces, files.files),
]
CHART = Path(__file__).parent.parent / "docs" / "performance.png"
LATEST = datasets.FOLDER / "latest.json"


def show(line):
    pair, met = (line.theirs, line.ours), not line.target or line.ratio >= line.target
    row(
        line.work,
        line.peer,
        " / ".join(f"{run.seconds:.3g}" for run in pair),
        f"{line.ratio:.3g}" if met else f"**{line.ratio:.3g}**",
        f"{line.target:.2g}" if line.target else "",
        " / ".join(megabytes(run.memory) for run in pair) * bool(line.theirs.memory),
        " / ".join(f"{run.error:.2g}" for run in pair if run.error is not None),
    )


def draw(latest):
    """A bar for each ratio that has a target, and a tick at that target."""
    lines = [line for group in GROUPS for line in latest.get(group.__name__, []) if line[2]]
    figure = Figure(figsize=(13, 1 + 0.1 * len(lines)), layout="constrained")
    half = -(-len(lines) // 2)
    for axes, part in zip(figure.subplots(1, 2), (lines[:half], lines[half:]), strict=True):
        for place, (_, ratio, target) in enumerate(part):
            axes.barh(place, ratio - 1, left=1, color="C0" if ratio >= target else "C1")
            axes.plot(target, place, "k|")
        axes.set(xscale="log", xlim=(0.04, 200), ylim=(half - 0.5, -0.5))
        axes.set_yticks(range(len(part)), [work for work, *_ in part], fontsize=8)
        axes.set_xticks([0.1, 1, 2, 5, 10, 100], ["0.1", "1", "2", "5", "10", "100"])
        axes.axvline(1, color="grey", linewidth=0.8)
    figure.supxlabel("Times as fast as the peer. A tick is the target, and orange a miss.")
    figure.savefig(CHART, dpi=90)


if __name__ == "__main__":
    latest = json.loads(LATEST.read_text()) if LATEST.exists() else {}
    for group in chosen(*GROUPS):
        header("Work", "Peer", "Seconds", "Ratio", "Target", "Peak MB", "Error")
        latest[group.__name__] = []
        for line in group():
            show(line)
            latest[group.__name__].append((line.work, line.ratio, line.target))
        LATEST.write_text(json.dumps(latest))
    draw(latest)
