"""report.html: one self-contained page about a run."""

import base64
import io
from collections.abc import Iterable
from html import escape
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from ruamel.yaml import YAML

from scalekpca.data.columns import listed
from scalekpca.data.dataset import Dataset
from scalekpca.runtime.memory import format_size

_PLOTTED_ROWS = 150_000
_PAIRS = [(1, 2), (1, 3), (2, 3)]
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; max-width: 1100px; margin: 2em auto;
  padding: 0 1em; overflow-wrap: anywhere }
h1 { margin-bottom: 0 } h2 { margin-top: 1.5em; font-size: 1.15em } img { max-width: 100% }
table { border-collapse: collapse } pre { background: #f5f5f5; padding: 1em; white-space: pre-wrap }
th, td { padding: .15em 1.2em .15em 0; text-align: left; vertical-align: top; white-space: nowrap }
.numbers th, .numbers td { text-align: right; font-variant-numeric: tabular-nums }
.facts td { white-space: normal } .note { color: #666; margin-top: 0 }
.warning { background: #fff4d6; border-left: 4px solid #e0a100; padding: .5em 1em }
.beside { display: flex; flex-wrap: wrap; gap: 1em 3em; align-items: flex-start }
.key { display: inline-block; margin-right: 1.1em }
.key i { display: inline-block; width: .8em; height: .8em; border-radius: .4em; margin-right: .3em }
"""


def thinned(n_rows: int, share: float, first_row: int) -> np.ndarray:
    return np.random.default_rng(first_row).random(n_rows) < share


class PlotSample:
    """A bounded random sample of the scores and labels, taken as they stream past."""

    def __init__(self, dataset: Dataset, size: int = _PLOTTED_ROWS) -> None:
        self.label = dataset.layout.label
        self.share, self._n_seen = size / len(dataset.rows), 0
        self._scores: list[np.ndarray] = []
        self._labels: list[pa.Array] = []

    def add(self, scores: np.ndarray, carried: dict[str, pa.Array]) -> None:
        chosen = thinned(len(scores), self.share, self._n_seen) & ~np.isnan(scores[:, 0])
        self._n_seen += len(scores)
        self.keep(scores[chosen, :3])
        if self.label is not None:
            self._labels.append(pc.utf8_slice_codeunits(carried[self.label].filter(chosen), 0, 60))

    def keep(self, scores: np.ndarray) -> None:
        """Take scores that are thinned already."""
        self._scores.append(scores)

    @property
    def scores(self) -> np.ndarray:
        return np.concatenate(self._scores)

    @property
    def labels(self) -> list[str] | None:
        return pa.concat_arrays(self._labels).to_pylist() if self._labels else None


def render_report(summary: dict[str, Any], sample: PlotSample) -> str:
    source = summary["job"]["input"]["path"] or f"the example {summary['job']['input']['example']}"
    warnings = "".join(f'<p class="warning">{escape(text)}</p>' for text in summary["warnings"])
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>Kernel PCA of {escape(source)}</title><style>{_STYLE}</style></head><body>
<h1>Kernel PCA</h1><p class="note">{escape(source)}</p>{warnings}
<h2>Components</h2>{_components(sample, summary["n_samples"])}
<h2>Variance and accuracy</h2><div class="beside">{_variance(summary)}</div>
<h2>The run</h2>{_table(_facts(summary).items(), "facts")}
<h2>The job, with its defaults</h2><pre>{escape(_as_yaml(summary["job"]))}</pre>
</body></html>
"""


def _components(sample: PlotSample, n_rows: int) -> str:
    from matplotlib.colors import to_hex

    from scalekpca import plot

    scores = sample.scores
    coloring = plot.Coloring.of(sample.labels, len(scores))
    pairs = [pair for pair in _PAIRS if pair[1] <= scores.shape[1]]
    figure, axes = _figure(3.7 * max(len(pairs), 1), max(len(pairs), 1))
    for ax, pair in zip(axes, pairs, strict=False):
        plot.scatter(scores, coloring, pair, ax=ax, legend=False)
    if not pairs:
        plot.scatter(
            np.c_[scores, np.linspace(0, n_rows, len(scores))], coloring, ax=axes[0], legend=False
        )
        axes[0].set_ylabel("Row")

    # The key is HTML, where any script shows and labels stay text.
    colors: dict[str, Any] = coloring.classes
    if coloring.scale:
        stops = np.linspace(*coloring.scale.get_clim(), 5)
        colors = {f"{stop:.4g}": coloring.scale.to_rgba(stop) for stop in stops}
    key = "".join(
        f'<span class="key"><i style="background:{to_hex(color)}"></i>{escape(name)}</span>'
        for name, color in colors.items()
    )
    key = key and f'<p><b class="key">{escape(sample.label or "")}</b>{key}</p>'
    view = "The density of" if len(scores) > plot.DENSITY_ABOVE else "A dot for each of"
    which = f"a random {len(scores):,} of the" if len(scores) < n_rows else "the"
    note = f'<p class="note">{view} {which} {n_rows:,} rows.</p>'
    return note + _image(figure, "Scatter plots of the first components") + key


def _variance(summary: dict[str, Any]) -> str:
    from scalekpca import plot

    ratios, chart = summary["explained_variance_ratio"], ""
    if ratios:
        figure, (ax,) = _figure(5.2, 1)
        plot.pareto(ratios, ax=ax)
        chart = _image(figure, "Each component's share of the variance")
    rows = [("Component", "Eigenvalue", "Share", "Estimated error")]
    for index, value in enumerate(summary["eigenvalues"][:50]):
        share = f"{ratios[index]:.2%}" if ratios else "none"
        rows.append(
            (f"pc{index + 1}", f"{value:.6g}", share, f"{summary['eigenvalue_error'][index]:.1e}")
        )
    return chart + _table(rows, "numbers")


def _facts(summary: dict[str, Any]) -> dict[str, str]:
    model = summary["job"]["model"]
    if summary["method"] == "exact":
        method = f"exact, {summary['eigen_solver']} solver, tiles: {summary['kernel_storage']}"
    else:
        method = f"Nyström, {summary['n_landmarks']:,} landmarks"
    gamma = "" if model["kernel"] in ("linear", "cosine") else f", gamma {summary['gamma']:.4g}"
    facts = {
        "Input": f"{summary['n_samples']:,} rows, {summary['n_features']:,} features",
        "Columns": listed(summary["columns"] or [], 100),
        "Left out": listed([f"{n} ({why})" for n, why in summary["columns_left_out"].items()], 100),
        "Kernel": model["kernel"] + gamma + ", on standardized columns" * model["standardize"],
        "Method": f"{method}, {summary['precision']}",
        "Accuracy": f"eigenvalues within an estimated {max(summary['eigenvalue_error']):.1e}",
        "Rows explained worst": ", ".join(str(worst["row"]) for worst in summary["worst_rows"]),
        "Time": f"{summary['seconds']:.1f} s",
        "Peak memory": format_size(summary["peak_memory_bytes"]),
    }
    return {name: text for name, text in facts.items() if text}


def _table(rows: Iterable[tuple[str, ...]], kind: str) -> str:
    """A table of facts is headed by its first column, one of numbers by its first row."""
    lines = []
    for y, row in enumerate(rows):
        tags = ["th" if (x if kind == "facts" else y) == 0 else "td" for x in range(len(row))]
        cells = (f"<{tag}>{escape(text)}</{tag}>" for tag, text in zip(tags, row, strict=True))
        lines.append(f"<tr>{''.join(cells)}</tr>")
    return f'<table class="{kind}">{"".join(lines)}</table>'


def _figure(width: float, n_axes: int) -> tuple[Any, Any]:
    from matplotlib.figure import Figure

    figure = Figure((width, 3.5))
    # Fixed margins: an automatic layout draws everything twice.
    margins = {"left": 0.75 / width, "right": 1 - 0.1 / width, "bottom": 0.14, "top": 0.95}
    return figure, figure.subplots(
        1, n_axes, squeeze=False, gridspec_kw=margins | {"wspace": 0.27}
    )[0]


def _image(figure: Any, description: str) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130, pil_kwargs={"compress_level": 2})
    data, width = base64.b64encode(buffer.getvalue()).decode(), round(99 * figure.get_figwidth())
    return f'<img alt="{escape(description)}" width="{width}" src="data:image/png;base64,{data}">'


def _as_yaml(job: dict[str, Any]) -> str:
    text = io.StringIO()
    YAML().dump({name: section for name, section in job.items() if section}, text)
    return text.getvalue()
