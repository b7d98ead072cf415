"""Tables, notes and plots as HTML, in which users' text stays text."""

import base64
import io
from collections.abc import Iterable
from html import escape
from typing import Any

import numpy as np

_PAIRS = [(1, 2), (1, 3), (2, 3)]


def note(text: str) -> str:
    return f'<p class="note">{escape(text)}</p>'


def scatter_plots(
    scores: np.ndarray, labels: Any, title: str | None, n_rows: int, axis: str = "pc"
) -> str:
    from matplotlib.colors import to_hex

    from scalekpca import plot

    coloring = plot.Coloring.of(labels, len(scores))
    pairs = [pair for pair in _PAIRS if pair[1] <= scores.shape[1]]
    drawing, axes = figure(3.7 * max(len(pairs), 1), max(len(pairs), 1))
    for ax, pair in zip(axes, pairs, strict=False):
        plot.scatter(scores, coloring, pair, ax=ax, legend=False)
        ax.set(xlabel=f"{axis}{pair[0]}", ylabel=f"{axis}{pair[1]}")
    if not pairs:
        plot.scatter(
            np.c_[scores, np.linspace(0, n_rows, len(scores))], coloring, ax=axes[0], legend=False
        )
        axes[0].set(xlabel=f"{axis}1", ylabel="Row")

    # The key is HTML, where any script shows and labels stay text.
    colors: dict[str, Any] = coloring.classes
    if coloring.scale:
        stops = np.linspace(*coloring.scale.get_clim(), 5)
        colors = {f"{stop:.4g}": coloring.scale.to_rgba(stop) for stop in stops}
    key = "".join(
        f'<span class="key"><i style="background:{to_hex(color)}"></i>{escape(name)}</span>'
        for name, color in colors.items()
    )
    key = key and f'<p><b class="key">{escape(title or "")}</b>{key}</p>'
    view = "The density of" if len(scores) > plot.DENSITY_ABOVE else "A dot for each of"
    which = f"a random {len(scores):,} of the" if len(scores) < n_rows else "the"
    return (
        note(f"{view} {which} {n_rows:,} rows.")
        + image(drawing, "Scatter plots of the first components")
        + key
    )


def table(rows: Iterable[tuple[str, ...]], kind: str) -> str:
    """A table of facts is headed by its first column, one of numbers by its first row."""
    lines = []
    for y, row in enumerate(rows):
        tags = ["th" if (x if kind == "facts" else y) == 0 else "td" for x in range(len(row))]
        cells = (f"<{tag}>{escape(text)}</{tag}>" for tag, text in zip(tags, row, strict=True))
        lines.append(f"<tr>{''.join(cells)}</tr>")
    return f'<table class="{kind}">{"".join(lines)}</table>'


def figure(width: float, n_axes: int) -> tuple[Any, Any]:
    from matplotlib.figure import Figure

    drawing = Figure((width, 3.5))
    # Fixed margins: an automatic layout draws everything twice.
    margins = {"left": 0.75 / width, "right": 1 - 0.1 / width, "bottom": 0.14, "top": 0.95}
    return drawing, drawing.subplots(
        1, n_axes, squeeze=False, gridspec_kw=margins | {"wspace": 0.27}
    )[0]


def image(drawing: Any, description: str) -> str:
    buffer = io.BytesIO()
    drawing.savefig(buffer, format="png", dpi=130, pil_kwargs={"compress_level": 2})
    data, width = base64.b64encode(buffer.getvalue()).decode(), round(99 * drawing.get_figwidth())
    return f'<img alt="{escape(description)}" width="{width}" src="data:image/png;base64,{data}">'
