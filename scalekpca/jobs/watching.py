"""What the report and the summary keep of an output while it streams past. All of it is bounded."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scalekpca.analyses.monitoring.monitor import Monitor
from scalekpca.io.dataset import Dataset
from scalekpca.io.labels import DOUBTFUL, class_names
from scalekpca.jobs.outputs import Outputs
from scalekpca.model.saving import SavedModel

_PLOTTED_ROWS, _CHART_POINTS, _STRONGEST = 150_000, 2000, 50


def thinned(n_rows: int, share: float, first_row: int) -> np.ndarray:
    return np.random.default_rng(first_row).random(n_rows) < share


class Watcher:
    def __init__(self, saved: SavedModel, dataset: Dataset, plotted: bool) -> None:
        self.outputs = outputs = Outputs.of(saved)
        self.label, self._n_seen = dataset.layout.label, 0
        self.plotted_fraction = _PLOTTED_ROWS * plotted / len(dataset.rows)
        self._places = {name: place for place, name in enumerate(outputs.names)}
        shown = ("pc1", "pc2", "pc3", "cluster", "fisher1", "fisher2")
        self._shown = [name for name in shown if name in self._places]
        self._sampled: list[np.ndarray] = []
        self._labels: list[pa.Array] = []
        self.counts: Counter[Any] = Counter()

        self._monitor = Monitor.stored_in(saved)
        self.rows_per_point = -(-dataset.n_input_rows // _CHART_POINTS)
        self.chart = np.full((-(-dataset.n_input_rows // self.rows_per_point), 2), np.nan)
        self._strongest = np.empty((0, 3))  # strength, input row, and row among those kept

    def add(self, values: np.ndarray, carried: dict[str, pa.Array]) -> None:
        kept = ~np.isnan(values[:, 0])
        chosen = thinned(len(values), self.plotted_fraction, self._n_seen) & kept
        self.keep(values[chosen])
        labels = carried.get(self.label or "")
        if labels is not None:
            self._labels.append(pc.utf8_slice_codeunits(labels.filter(chosen), 0, 60))
        if not self.outputs.only_scores:
            self._count(
                values[kept], labels and labels.filter(kept), self._n_seen + np.flatnonzero(kept)
            )
        self._n_seen += len(values)

    def keep(self, values: np.ndarray) -> None:
        """Take rows that are thinned already."""
        self._sampled.append(values[:, [self._places[name] for name in self._shown]])

    def sampled(self, *names: str) -> np.ndarray:
        places = [self._shown.index(name) for name in names if name in self._shown]
        return np.concatenate(self._sampled)[:, places]

    @property
    def labels(self) -> list[str] | None:
        return pa.concat_arrays(self._labels).to_pylist() if self._labels else None

    @property
    def strongest(self) -> tuple[list[int], np.ndarray]:
        """The strongest alarms, in order of rows: where they stand in the input, and in `rows`."""
        _, in_input, in_rows = self._strongest[np.argsort(self._strongest[:, 1])].T
        return in_input.astype(int).tolist(), in_rows.astype(int)

    def tallies(self) -> dict[str, Any]:
        counts = self.counts
        found: dict[str, Any] = {"n_rows": counts["rows"]}
        found |= {f"n_{name}": counts[name] for name in ("alarm", "far") if name in self._places}
        if "cluster" in self._places:
            levels = self.outputs.columns[self._places["cluster"]].levels or ()
            found |= {"cluster_sizes": [counts["cluster", level] for level in levels]}
        return found | (
            {"accuracy": counts["right"] / counts["labelled"]} if counts["labelled"] else {}
        )

    def _count(self, values: np.ndarray, labels: Any, input_rows: np.ndarray) -> None:
        column = {name: values[:, place] for name, place in self._places.items()}
        for name in ("alarm", "far"):
            self.counts[name] += int(column.get(name, np.zeros(1)).sum())
        for cluster, size in enumerate(np.bincount(column.get("cluster", np.empty(0)).astype(int))):
            self.counts["cluster", cluster] += int(size)
        if "predicted" in column and labels:
            classes = class_names(pa.array(self.outputs.columns[self._places["predicted"]].levels))
            labels, blank = class_names(labels), pa.array(["", *DOUBTFUL])
            right = pc.equal(classes.take(column["predicted"].astype(int)), labels)
            labelled = pc.or_(pc.is_in(labels, classes), pc.invert(pc.is_in(labels, blank)))
            self.counts["right"] += pc.sum(right).as_py() or 0
            self.counts["labelled"] += pc.sum(labelled).as_py() or 0
        if self._monitor:
            limits = self._monitor.limits
            both = np.c_[column["t2"], column["spe"]]
            np.fmax.at(self.chart, input_rows // self.rows_per_point, both)
            strength = (both / np.maximum([limits.t2, limits.spe], 1e-150)).max(axis=1)
            found = np.c_[strength, input_rows, self.counts["rows"] + np.arange(len(values))]
            found = np.vstack([self._strongest, found[column["alarm"] > 0]])
            self._strongest = found[np.argsort(-found[:, 0], kind="stable")[:_STRONGEST]]
        self.counts["rows"] += len(values)
