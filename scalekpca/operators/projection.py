"""The one form that every fitted model takes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from scalekpca.kernels import Kernel
from scalekpca.operators.base import require_finite_kernel
from scalekpca.operators.device import Panel, Rectangle, require_device_form
from scalekpca.operators.tiles import Operands, TileSource, multiply
from scalekpca.points import SparseRows, is_sparse, squared_norms
from scalekpca.rows.source import Rows, Scaling, require_finite
from scalekpca.runtime.device import Device
from scalekpca.runtime.session import Session
from scalekpca.tiling import spans

_BASIS_BYTES = 8_000_000  # of the basis, read and prepared at once
_DEVICE_BASIS_BYTES = 256_000_000  # the same on its way to a device, where memory_limit allows
_TILE = 1024


class Group(NamedTuple):
    """Points that one precision serves."""

    source: TileSource  # which keeps their operands
    rows: Rows
    chosen: np.ndarray | slice  # among all points


class Placement(NamedTuple):
    """How a projection is computed on a device."""

    device: Device
    height: int  # rows in a block
    panel: int  # rows of the basis that are sent at once


class Postprocess(Protocol):
    """Turns scaled rows and a projection's values for them into what the user is given."""

    @property
    def width(self) -> int: ...

    def __call__(self, points: np.ndarray, values: np.ndarray) -> np.ndarray: ...


@runtime_checkable
class MarksChanges(Protocol):
    """A step that must learn of changes in constant columns, which scaling has taken out."""

    def mark(self, outputs: np.ndarray, changed: np.ndarray) -> None:
        """Alter the finished `outputs` in place. `changed` has a truth value for each cell."""


@dataclass(frozen=True)
class Projection:
    """K(scaling(rows), basis) @ weights - offset."""

    kernel: Kernel
    scaling: Scaling
    basis: Rows
    weights: np.ndarray
    offset: np.ndarray
    float32_reach: float = 0.0  # the largest squared norm for which float32 is known to suffice
    fill: np.ndarray | None = None  # what stands in for NaN in each column
    postprocess: Postprocess | None = None
    gap_codes: np.ndarray | None = None  # numbers that count as NaN
    skips_gaps: bool = False  # rows with NaN give NaN, and are no error
    placement: Placement | None = None  # set only for one pass, so no model holds one

    @property
    def n_features(self) -> int:
        return len(self.basis) if self.kernel.is_precomputed else self.basis.n_features

    @property
    def n_outputs(self) -> int:
        return self.postprocess.width if self.postprocess else self.width

    @property
    def sizes(self) -> dict[str, Any]:
        """What a task holds and computes for each row."""
        return {"width": max(self.width, self.n_outputs), "work": len(self.basis)}

    @property
    def width(self) -> int:
        return self.weights.shape[1]

    def first(self, count: int) -> "Projection":
        weights = np.ascontiguousarray(self.weights[:, :count])
        return replace(self, weights=weights, offset=self.offset[:count])

    def mixed(self, mixtures: np.ndarray) -> "Projection":
        """The values times this matrix."""
        return replace(self, weights=self.weights @ mixtures, offset=self.offset @ mixtures)

    def beside(self, other: "Projection") -> "Projection":
        """`other`'s values and then this one's, on their common basis."""
        weights = np.hstack([other.weights, self.weights])
        return replace(self, weights=weights, offset=np.r_[other.offset, self.offset])

    def placed(self, session: Session) -> "Projection":
        """The projection as a pass computes it: on the session's device, if there is one."""
        if not (device := session.device):
            return self
        require_device_form(self.kernel, self.basis.is_sparse, device)
        resources, width = session.resources(), self.basis.width + self.sizes["width"]
        room = resources.worker_memory // (8 * resources.threads_per_worker)
        panel = min(device.panel(width), max(512, min(_DEVICE_BASIS_BYTES, room) // (8 * width)))
        height = resources.rows_per_block(width) or self.basis.block_rows
        return replace(self, placement=Placement(device, height, panel))

    @property
    def height(self) -> int:
        """Rows that are scaled and projected at once."""
        return self.placement.height if self.placement else self.basis.block_rows

    def apply(self, rows: Rows, known: np.ndarray | None = None) -> np.ndarray:
        """The finished values for unscaled rows that fit in memory, from `known` ones if given."""
        outputs = np.empty((len(rows), self.n_outputs))
        for span, block in self.blocks(rows, known):
            outputs[span] = block
        return outputs

    def blocks(
        self, rows: Rows, known: np.ndarray | None = None
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """The same, a block at a time."""
        raw = rows.read()
        raw, skipped = (raw, None) if is_sparse(raw) else self._without_gaps(raw)
        require_finite(raw, rows.start)
        sparse = is_sparse(raw) if self.kernel.is_precomputed else self.basis.is_sparse
        raw = SparseRows(raw) if sparse else raw
        alike = Rows(raw, 0, len(rows), as_dense=not sparse)
        for span in spans(len(rows), self.height):
            points = self.scaling(block := alike.part(span).read())
            values = self.values(points) if known is None else known[span]
            require_finite_kernel(values)
            outputs = self.postprocess(points, values) if self.postprocess else values
            if (constants := self.scaling.constants).size and isinstance(
                self.postprocess, MarksChanges
            ):
                changed = np.zeros(block.shape, bool)
                changed[:, constants] = self.scaling.changes(block)
                self.postprocess.mark(outputs, changed)
            if skipped is not None:
                outputs[skipped[span]] = np.nan
            yield span, outputs

    def _without_gaps(self, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The rows with their gaps filled, and which of them are to be skipped."""
        if self.gap_codes is not None:
            raw = np.where(np.isin(raw, self.gap_codes), np.nan, raw)
        if self.fill is not None:
            return np.where(np.isnan(raw), self.fill, raw), None
        if not self.skips_gaps:
            return raw, None
        gaps = np.isnan(raw)
        return np.where(
            gaps, 0 if self.scaling.center is None else self.scaling.center, raw
        ), gaps.any(axis=1)

    def values(self, points: np.ndarray, groups: list[Group] | None = None) -> np.ndarray:
        """The values for scaled rows, whose `groups` may be known."""
        if self.kernel.is_precomputed:
            return points @ self.weights - self.offset
        values = np.empty((len(points), self.width))
        for source, rows, chosen in groups or self.by_precision(points):
            part = np.tile(-self.offset, (len(rows), 1))
            if self.placement:
                for span, rectangle in self._rectangles(rows, source.dtype):
                    part += rectangle.times(self.weights[span])[0]
            else:
                self._add_product(source, rows, part)
            if len(part) == len(points):
                return part
            values[chosen] = part
        return values

    def _add_product(self, source: TileSource, rows: Rows, out: np.ndarray) -> None:
        for span in self.panels:
            weights = self.weights[span]
            first = 0 if weights[:1, :1].all() else weights.any(axis=0).argmax()  # triangular?
            weights = weights[:, first:].astype(source.dtype, copy=False)
            multiply(source.tiles(rows, self.basis.part(span)), weights, out[:, first:])

    def _rectangles(self, rows: Rows, dtype: str) -> Iterator[tuple[slice, Rectangle]]:
        """K(rows, basis) on the device, for each panel of the basis. A basis that fits stays."""
        assert self.placement
        device, down = self.placement.device, Panel(rows)
        stays = device.keeps(len(self.basis), self.basis.n_features)
        for span in self.panels:
            if (across := self._sent.get(span.start)) is None:
                across = Panel(self.basis.part(span))
                across = self._sent.setdefault(span.start, across) if stays else across
            yield span, Rectangle(self.kernel, dtype, device, down, across)

    def basis_sums(self, points: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """K(basis, points) @ vectors, for scaled rows and a basis that fits in memory."""
        sums = np.zeros((len(self.basis), vectors.shape[1]))
        for source, rows, chosen in self.by_precision(points):
            block = vectors[chosen].astype(source.dtype, copy=False)
            if self.placement:
                for span, rectangle in self._rectangles(rows, source.dtype):
                    sums[span] += rectangle.transposed().times(block)[0]
            else:
                for i, j, tile in source.tiles(rows, self.basis):
                    sums[j] += tile.T @ block[i]
        return sums

    @property
    def panels(self) -> list[slice]:
        """The spans of the basis that are read and prepared at once."""
        if self.placement:
            return spans(len(self.basis), self.placement.panel)
        size = _BASIS_BYTES // (8 * (self.basis.width + self.width))
        least = min(512, self.basis.block_rows)
        return spans(len(self.basis), max(least, size // _TILE * _TILE or size))

    def by_precision(self, points: np.ndarray) -> list[Group]:
        """The points that float32 serves, and those that need float64."""
        near = squared_norms(points) < self.float32_reach
        groups = []
        for dtype, members in (("float32", near), ("float64", ~near)):
            if members.any():
                chosen = slice(None) if members.all() else members
                source = TileSource(self.kernel, dtype, _TILE, None, {}, self._operands.get(dtype))
                groups.append(Group(source, Rows.of(points[chosen]), chosen))
        return groups

    @cached_property
    def _operands(self) -> dict[str, Operands]:
        """A basis of one panel is prepared once."""
        return {"float32": {}, "float64": {}} if len(self.panels) == 1 else {}

    @cached_property
    def _sent(self) -> dict[int, Panel]:
        """The panels of the basis that are on the device, by their first rows."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def collect(self, rows: Rows, session: Session, dtype: Any = np.float64) -> np.ndarray:
        values = np.empty((len(rows), self.n_outputs), dtype)
        self.stream(rows, values.__setitem__, session, dtype)
        return values

    def stream(
        self,
        rows: Rows,
        consume: Callable[[slice, np.ndarray], object],
        session: Session,
        dtype: Any = np.float64,
    ) -> None:
        arguments = self.placed(session), dtype
        session.stream("Projecting", _apply, rows, arguments, consume, **self.sizes)


def _apply(rows: Rows, projection: Projection, dtype: type) -> np.ndarray:
    return projection.apply(rows).astype(dtype, copy=False)
