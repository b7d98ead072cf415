"""The sweep, with each pair of panels multiplied on a device."""

from collections.abc import Callable
from typing import Any

import numpy as np

from scalekpca.centering import column_sums
from scalekpca.operators.base import require_finite_kernel
from scalekpca.operators.device import Panel, Rectangle
from scalekpca.operators.sweep import TiledKernel
from scalekpca.operators.tiles import TileSource
from scalekpca.rows.source import Rows
from scalekpca.runtime.device import Device
from scalekpca.runtime.executor import Executor
from scalekpca.tensors import fetched, library


class DeviceKernel(TiledKernel):
    """On threads, rows that fit stay on the card, and with `hold` their tiles too.

    Otherwise each task sends its own two panels, so the card's memory sets no limit on the rows.
    """

    def __init__(
        self,
        rows: Rows,
        source: TileSource,
        panel: int,
        hold: bool,
        executor: Executor,
        device: Device,
    ) -> None:
        super().__init__(rows, source, panel, False, executor)
        self.device = device
        if not (executor.in_process and device.keeps(len(rows), rows.n_features)):
            self._origins = [((source, device), *sides) for _, *sides in self._origins]
            return
        tasks = [(rows.part(span), device) for span in self._panels]
        panels = executor.gather("Sending the rows", _sent, tasks)
        pairs = [(panels[i], None if i == j else panels[j]) for i, j in self._pairs]
        self._origins = [
            (Rectangle(source.kernel, source.dtype, device, *pair, hold), None, None)
            for pair in pairs
        ]

    def times_tensor(self, vectors: Any) -> Any:
        """K @ vectors, for rows that stay on the card, and vectors that are there too.

        It is not checked, so it may only lead to a start.
        """
        self.n_sweeps += 1

        def work(card: Any) -> Any:
            product = library(vectors).zeros_like(vectors)
            for (rectangle, *_), pair in zip(self._origins, self._pairs, strict=True):
                spans = [self._panels[panel] for panel in dict.fromkeys(pair)]
                blocks = [vectors[span] for span in spans[::-1]]
                parts = rectangle.times_tensors(blocks, self._dtype)
                for span, part in zip(spans, parts, strict=True):
                    product[span] += part
            return product

        product = self.device.run(work)
        require_finite_kernel(fetched(column_sums(product)))
        return product

    def to_dense(self) -> np.ndarray:
        """As a product, so that it is checked as any other."""
        return self.times(np.eye(self.size, dtype=self._dtype))

    @property
    def _task(self) -> Callable[..., list[np.ndarray]]:
        return _product

    def _padded(self, width: int) -> int:
        return width


def _sent(rows: Rows, device: Device) -> Panel:
    panel = Panel(rows)
    device.run(panel.points)
    return panel


def _product(
    origin: Rectangle | tuple[TileSource, Device],
    rows: Rows,
    columns: Rows | None,
    row_vectors: np.ndarray,
    column_vectors: np.ndarray | None,
) -> list[np.ndarray]:
    """A pair of panels' share of K @ V: one part for a panel with itself, otherwise two."""
    if not isinstance(origin, Rectangle):
        source, device = origin
        origin = Rectangle(source.kernel, source.dtype, device, rows, columns)
    if column_vectors is None:
        return origin.times(row_vectors)
    return origin.times(column_vectors, mirrored=row_vectors)
