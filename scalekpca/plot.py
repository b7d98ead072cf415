"""The report's plots, on Matplotlib axes."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgb
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import ArrayLike

from scalekpca.errors import InputError

__all__ = ["control_chart", "pareto", "scatter", "tuning"]

DENSITY_ABOVE = 20_000  # rows; more would hide each other as dots
_BINS = 220
_PLAIN, _OTHER, _ALARM = "#1f77b4", "#b0b0b0", "#d62728"
_CLASSES = [c for c in matplotlib.color_sequences["tab10"] if len(set(c)) > 1] + [(0.2, 0.2, 0.2)]


@dataclass(frozen=True)
class Coloring:
    """A colour for each row: by class, or along a scale if the labels are many numbers."""

    colors: np.ndarray
    classes: dict[str, tuple[float, float, float]]
    scale: ScalarMappable | None = None

    @classmethod
    def of(cls, labels: ArrayLike | None, n_rows: int) -> "Coloring":
        if labels is None:
            return cls(np.tile(to_rgb(_PLAIN), (n_rows, 1)), {})
        cells = np.asarray(labels, dtype=object).tolist()
        if len(cells) != n_rows:
            raise InputError(f"There are {len(cells):,} labels for {n_rows:,} rows of scores.")
        names = ["" if cell is None or cell != cell else str(cell) for cell in cells]
        counts = Counter(names)
        numbers = {name: _number(name) for name in counts}
        numeric = [value for value in numbers.values() if np.isfinite(value)]
        if len(numeric) > 2 * len(_CLASSES) and len(numeric) >= len(counts) - 2:
            scale = ScalarMappable(Normalize(min(numeric), max(numeric)), "viridis")
            values = np.array([numbers[name] for name in names])
            colors = np.where(
                np.isfinite(values)[:, None], scale.to_rgba(values)[:, :3], to_rgb(_OTHER)
            )
            return cls(colors, {}, scale)
        common = [name for name, _ in counts.most_common(len(_CLASSES))]
        common.sort(key=lambda name: (np.nan_to_num(numbers[name], nan=np.inf), name))
        index = {name: position for position, name in enumerate(common)}
        palette = np.array([*_CLASSES, to_rgb(_OTHER)])
        classes = {name or "(empty)": to_rgb(_CLASSES[index[name]]) for name in common}
        if len(counts) > len(common):
            classes[f"({len(counts) - len(common):,} others)"] = to_rgb(_OTHER)
        return cls(palette[[index.get(name, -1) for name in names]], classes)


def scatter(
    scores: ArrayLike,
    labels: ArrayLike | Coloring | None = None,
    components: tuple[int, int] = (1, 2),
    *,
    ax: Axes | None = None,
    legend: bool = True,
) -> Axes:
    """Plot the scores on two components, coloured by label.

    More than 20,000 rows are drawn as a density. Rows whose scores are not finite are left out.

    Parameters
    ----------
    scores : array-like of shape (n_samples, n_components)
        The scores, as `transform` returns them.
    labels : array-like of shape (n_samples,), default=None
        Each row's label. The ten commonest classes get a colour each, and labels that are many
        different numbers get a colour scale.
    components : tuple of two int, default=(1, 2)
        The components on the x and y axes, counted from 1.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None makes a new figure.
    legend : bool, default=True
        Whether to draw the legend or colour bar of the labels.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from sklearn.datasets import load_iris
    >>> from scalekpca import KernelPCA, plot
    >>> X, y = load_iris(return_X_y=True)
    >>> ax = plot.scatter(KernelPCA(2).fit_transform(X), y, ax=Figure().subplots())
    """
    scores = np.asarray(scores, dtype=float)
    if scores.ndim != 2 or not all(1 <= c <= scores.shape[1] for c in components):
        raise InputError(
            f"Scores of shape {scores.shape} have no components {components}; count from 1."
        )
    coloring = labels if isinstance(labels, Coloring) else Coloring.of(labels, len(scores))
    points = scores[:, [component - 1 for component in components]]
    shown = np.isfinite(points).all(axis=1)
    points, colors, ax = points[shown], coloring.colors[shown], ax or _new_axes()
    if len(points) > DENSITY_ABOVE:
        _density(points, colors, ax)
    else:
        order = np.random.default_rng(0).permutation(len(points))  # so that no class lies on top
        size = np.clip(12_000 / max(len(points), 1), 2, 24)
        ax.scatter(
            points[order, 0], points[order, 1], c=colors[order], s=size, linewidths=0, alpha=0.8
        )
    ax.set(xlabel=f"pc{components[0]}", ylabel=f"pc{components[1]}")
    if coloring.scale and legend:
        ax.figure.colorbar(coloring.scale, ax=ax)
    if coloring.classes and legend:
        dots = [
            Line2D([], [], marker="o", linestyle="", color=c) for c in coloring.classes.values()
        ]
        box = ax.legend(dots, ["-"] * len(dots), fontsize="small")
        for text, name in zip(box.get_texts(), coloring.classes, strict=True):
            text.set(text=name, parse_math=False)  # Matplotlib reads $ and a leading _ as commands
    return ax


def pareto(ratios: Any, *, ax: Axes | None = None) -> Axes:
    """Plot each component's share of the variance, and the running total.

    Parameters
    ----------
    ratios : array-like of shape (n_components,) or KernelPCA
        The shares, or a fitted model whose `explained_variance_ratio_` gives them.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None makes a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from scalekpca import plot
    >>> ax = plot.pareto([0.6, 0.25, 0.1], ax=Figure().subplots())
    """
    shares = np.asarray(ratios.explained_variance_ratio_ if hasattr(ratios, "fit") else ratios)
    components, ax = np.arange(1, len(shares) + 1), ax or _new_axes()
    ax.bar(components, shares, color=_PLAIN, label="Each")
    ax.plot(components, shares.cumsum(), ".-", color="#d95f02", label="Running total")
    ax.set(xlabel="Component", ylabel="Share of variance", ylim=(0, 1.02))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="upper left", fontsize="small", frameon=False)
    return ax


def control_chart(
    values: ArrayLike, limit: float, *, rows: ArrayLike | None = None, ax: Axes | None = None
) -> Axes:
    """Plot a statistic such as T² or SPE row by row, with its limit and the rows above that.

    The scale is logarithmic if a value is more than 20 times a positive limit.

    Parameters
    ----------
    values : array-like of shape (n_samples,)
        The statistic, as from `KernelMonitor.t2` or `KernelMonitor.spe`.
    limit : float
        The value above which rows are marked, such as the monitor's `t2_limit_` or `spe_limit_`.
    rows : array-like of shape (n_samples,), default=None
        Each value's position on the x axis. None counts from 0.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None makes a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from scalekpca import plot
    >>> ax = plot.control_chart([0.4, 0.7, 2.5, 0.6], limit=1.0, ax=Figure().subplots())
    """
    values, ax = np.asarray(values, dtype=float), ax or _new_axes()
    rows = np.arange(len(values)) if rows is None else np.asarray(rows)
    ax.plot(rows, values, color=_PLAIN, linewidth=0.7)
    ax.plot(rows[values > limit], values[values > limit], ".", color=_ALARM, markersize=3)
    ax.axhline(limit, color=_ALARM, linestyle="--", linewidth=1)
    if limit > 0 and np.nanmax(values) > 20 * limit:
        ax.set_yscale("log")
    ax.set_xlabel("Row")
    return ax


def tuning(tuned: Any, *, ax: Axes | None = None) -> Axes:
    """Plot each kernel's score against its width, and circle the best.

    A kernel that was not tried at several widths, such as the linear one, is a dashed level line.

    Parameters
    ----------
    tuned : Tuned or dict
        What `tune` returned, or a dict with its "table", "best" and "criterion".
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None makes a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from sklearn.datasets import load_iris
    >>> from scalekpca import plot, tune
    >>> tuned = tune(*load_iris(return_X_y=True), kernels=["rbf"], widths=[0.5, 2])
    >>> ax = plot.tuning(tuned, ax=Figure().subplots())
    """
    facts, ax = tuned if isinstance(tuned, dict) else vars(tuned), ax or _new_axes()
    scored = [row for row in facts["table"] if row["score"] is not None]
    for index, kernel in enumerate(dict.fromkeys(row["kernel"] for row in scored)):
        rows, color = [row for row in scored if row["kernel"] == kernel], f"C{index}"
        if rows[0]["width"] is None:
            for number, row in enumerate(rows):
                ax.axhline(
                    row["score"], linestyle="--", label=None if number else kernel, color=color
                )
        else:
            widths, scores = ([row[key] for row in rows] for key in ("width", "score"))
            ax.plot(widths, scores, ".-", label=kernel, color=color)
    best = facts["best"]
    ax.plot(best["width"] or 1, best["score"], "o", color="black", fillstyle="none", markersize=11)
    ax.set(
        xlabel="gamma, as a multiple of the median rule's", ylabel=facts["criterion"], xscale="log"
    )
    ax.legend(fontsize="small", frameon=False)
    return ax


def _density(points: np.ndarray, colors: np.ndarray, ax: Axes) -> None:
    """Each pixel has its rows' mean colour, and is stronger the more rows it holds."""
    low, high = points.min(axis=0), points.max(axis=0)
    margin = np.where(high > low, 0.03 * (high - low), 1)
    low, high = low - margin, high + margin
    x, y = ((points - low) / (high - low) * _BINS).astype(int).T
    pixels = y * _BINS + x
    counts = np.bincount(pixels, minlength=_BINS**2)
    channels = [np.bincount(pixels, c, _BINS**2) / np.maximum(counts, 1) for c in colors.T]
    strength = (counts > 0) * (0.25 + 0.75 * np.log1p(counts) / np.log1p(counts.max()))
    image = np.stack([*channels, strength], axis=1).reshape(_BINS, _BINS, 4).clip(0, 1)
    extent = low[0], high[0], low[1], high[1]
    ax.imshow(image, origin="lower", extent=extent, aspect="auto", interpolation="nearest")


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan


def _new_axes() -> Axes:
    from matplotlib import pyplot

    return pyplot.subplots()[1]
