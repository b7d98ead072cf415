"""The report's parts on monitoring, clustering, denoising and Fisher's analysis."""

from html import escape
from typing import Any

import numpy as np

from scalekpca.jobs.report.pieces import figure, image, note, scatter_plots, table
from scalekpca.jobs.watching import Watcher

_MOST_CLASSES = 30


def monitoring(summary: dict[str, Any], watchers: dict[str, Watcher]) -> str:
    from scalekpca import plot

    limits = summary["monitor"]
    html = "<h2>Monitoring</h2>" + note(
        f"The limits are {limits['t2']:.4g} for T² and {limits['spe']:.4g} for SPE. They were set "
        f"on {limits['n_rows']:,} rows of {limits['source']}, for "
        f"{100 * limits['false_alarm_rate']:.3g}% false alarms on new rows."
    )
    for name, watcher in watchers.items():
        found = summary["outputs"][name]
        share = found["n_alarm"] / found["n_rows"]
        title = "The training rows" if name == "embedding" else name
        html += f"<h3>{escape(title)}: {found['n_alarm']:,} alarms ({share:.1%})</h3>"
        drawing, axes = figure(11, 2)
        rows = watcher.rows_per_point * np.arange(len(watcher.chart))
        for ax, values, key in zip(axes, watcher.chart.T, ("t2", "spe"), strict=True):
            plot.control_chart(values, limits[key], rows=rows, ax=ax)
            ax.set_ylabel({"t2": "T²", "spe": "SPE"}[key])
        html += image(drawing, "Control charts of T² and SPE")
        if watcher.rows_per_point > 1:
            html += note(f"Each point is the largest of {watcher.rows_per_point:,} rows.")
        if drivers := found.get("drivers"):
            cells = [(name, f"{share:.0%}") for name, share in drivers.items()]
            html += table([("Input", "Share of the strongest alarms"), *cells], "numbers")
    return html


def clustering(summary: dict[str, Any], watchers: dict[str, Watcher]) -> str:
    watcher, sizes = watchers["embedding"], summary["outputs"]["embedding"]["cluster_sizes"]
    clusters = watcher.sampled("cluster")[:, 0].astype(int)
    plots = scatter_plots(watcher.sampled("pc1", "pc2", "pc3"), clusters, "cluster", sum(sizes))
    cells = [(str(index), f"{size:,}") for index, size in enumerate(sizes[:50])]
    return "<h2>Clusters</h2>" + plots + table([("Cluster", "Rows"), *cells], "numbers")


def denoising(summary: dict[str, Any], _: dict[str, Watcher]) -> str:
    counts = [
        (name, f"{found['n_far']:,} of {found['n_rows']:,}")
        for name, found in summary["outputs"].items()
    ]
    changes = [
        (name, f"{size:.4g}") for name, size in summary["denoise"]["largest_changes"].items()
    ]
    tables = table([("Input", "Root mean square change"), *changes], "numbers")
    tables += table([("Output", "Rows far from the training data"), *counts], "numbers")
    about = note("The most changed inputs, in a sample of the training rows.")
    return f'<h2>Denoising</h2>{about}<div class="beside">{tables}</div>'


def fisher(summary: dict[str, Any], watchers: dict[str, Watcher]) -> str:
    facts, watcher = summary["fisher"], watchers["embedding"]
    confusion, classes = np.array(facts["confusion"]), [str(name)[:30] for name in facts["classes"]]
    html = f"<h2>Fisher's analysis: {facts['held_out_accuracy']:.1%} held-out accuracy</h2>"
    html += note(
        f"From {confusion.sum():,} training rows, each classified by a fit without it. Rare "
        "classes are favoured among them, which the accuracy allows for. Rows are the true classes."
    )
    shown = np.sort(np.argsort(-confusion.sum(axis=1), kind="stable")[:_MOST_CLASSES])
    cells = [(classes[i], *(f"{confusion[i, j]:,}" for j in shown)) for i in shown]
    html += table([("", *(classes[j] for j in shown)), *cells], "numbers")
    for name, found in summary["outputs"].items():
        if name != "embedding" and "accuracy" in found:
            html += (
                f"<p>{escape(name)}: {found['accuracy']:.1%} of the labelled rows are right.</p>"
            )
    coordinates = watcher.sampled("fisher1", "fisher2")
    return html + scatter_plots(
        coordinates, watcher.labels, watcher.label, summary["n_samples"], "fisher"
    )


PARTS = {"monitor": monitoring, "clustering": clustering, "denoise": denoising, "fisher": fisher}
