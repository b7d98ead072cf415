"""A rectangle of the kernel matrix times thin matrices, on a PyTorch device.

Each product is checked. The thin matrix gets one more column g, which is zero but for a few rows
S. At a few rows T, the device's K g must then equal K[T, S] g[S] as the processor has it in
float64. A product that fails in float32 is repeated in float64, and one that fails there is an
error.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from scalekpca.errors import DeviceError, InputError
from scalekpca.kernels import Kernel
from scalekpca.kernels.custom import own_names
from scalekpca.operators.tiles import Tile, TileSource, multiply
from scalekpca.rows.source import Rows
from scalekpca.runtime.device import Device
from scalekpca.tensors import cast, empty, fetched, moved

_CHECKED_ROWS = 32  # of a panel, spread evenly so that they meet its every tile
_FLOAT32_SLACK = 8  # times the processor's own rounding. TF32 is thousands of times as coarse.
_FLOAT64_SLACK = 1e-10  # relative: far above any rounding, and far below float32's
_FLOAT32_EPS = float(np.finfo(np.float32).eps)


def require_device_form(kernel: Kernel, sparse: bool, device: Device) -> None:
    if kernel.is_precomputed:
        what, remedy = "a precomputed kernel, which has no tiles to compute", "Give the rows"
    elif lacking := [part for part in kernel.walk() if part.own_name or not part.takes_tensors]:
        names = " and ".join(own_names(kernel)) or type(lacking[0]).__name__
        what, remedy = f"your own kernel, {names}", "Use the built-in kernels"
    elif sparse:
        what, remedy = "sparse rows", "Make them dense"
    else:
        return
    raise InputError(f"device={device.name!r} cannot run {what}. {remedy}, or set device to 'cpu'.")


class Panel:
    """Rows that go to the device once, and a few of them that stay behind for the check."""

    def __init__(self, rows: Rows) -> None:
        self._raw, self._scaling = rows.read(), rows.scaling
        self._points: Any = None
        self.checked = np.unique(np.linspace(0, len(rows) - 1, _CHECKED_ROWS).astype(int))
        self.sample = rows.scaling(self._raw[self.checked])

    def points(self, card: Any) -> Any:
        """The scaled rows on the device that holds `card`."""
        if self._points is None:
            exact = np.float32 if np.can_cast(self._raw.dtype, np.float32) else np.float64
            self._points = self._scaling(moved(cast(self._raw, exact), to=card))
            self._raw = None
        return self._points


@dataclass
class Rectangle:
    """K(rows, columns), or without columns the symmetric K(rows, rows).

    With `hold`, its tiles stay on the device from the first product on.
    """

    kernel: Kernel
    dtype: str
    device: Device
    rows: Rows | Panel
    columns: Rows | Panel | None = None
    hold: bool = False

    def transposed(self) -> "Rectangle":
        return self if self.columns is None else replace(self, rows=self.columns, columns=self.rows)

    def times(self, vectors: np.ndarray, mirrored: np.ndarray | None = None) -> list[np.ndarray]:
        """K @ vectors, and K.T @ mirrored if that is given, in float64 and checked."""
        given = [vectors] if mirrored is None else [vectors, mirrored]
        down, across = self._panels
        extended = [
            _with_check_column(block, panel, self.dtype)
            for block, panel in zip(given, (across, down), strict=False)
        ]
        for dtype in dict.fromkeys([self.dtype, "float64"]):
            products = self._products(extended, dtype)
            if not (error := self._excess_error(products, dtype)):
                return [product[:, :-1] for product in products]
        raise DeviceError(
            f"{self.device} gives wrong numbers: a float64 product differs from the processor's "
            f"by {error:.1e} of its size. Have the card and its driver checked, and meanwhile "
            "name another card, or set device to 'cpu'."
        )

    def times_unchecked(self, vectors: np.ndarray) -> np.ndarray:
        """K @ vectors just as the device gives it, for measuring its rounding."""
        extended = _with_check_column(vectors, self._panels[1], self.dtype)
        return self._products([extended], self.dtype)[0][:, :-1]

    def times_tensors(self, given: list[Any], dtype: str) -> list[Any]:
        """As `times`, but unchecked, from tensors to tensors, and within `Device.run`."""
        rows, columns = (panel.points(given[0]) for panel in self._panels)
        blocks = [cast(block, dtype) for block in given]
        products = None if self.hold else self._fused(rows, columns, blocks)
        return products or self._tiled(rows, columns, blocks, dtype)

    @cached_property
    def _panels(self) -> tuple[Panel, Panel]:
        def panel(side: Rows | Panel) -> Panel:
            return side if isinstance(side, Panel) else Panel(side)

        down = panel(self.rows)
        return down, down if self.columns is None else panel(self.columns)

    def _products(self, given: list[np.ndarray], dtype: str) -> list[np.ndarray]:
        def work(card: Any) -> list[np.ndarray]:
            blocks = [moved(block, to=card) for block in given]
            return list(map(fetched, self.times_tensors(blocks, dtype)))

        return self.device.run(work)

    def _fused(self, rows: Any, columns: Any, blocks: list[Any]) -> list[Any] | None:
        products = []
        for sides, block in zip([(rows, columns), (columns, rows)], blocks, strict=False):
            if (product := self.kernel.fused_product(*sides, block)) is None:
                return None
            products.append(product)
        return products

    def _tiled(self, rows: Any, columns: Any, blocks: list[Any], dtype: str) -> list[Any]:
        source = TileSource(self.kernel, dtype, self.device.tile)
        sides = [Rows(points, 0, len(points)) for points in (rows, columns)]
        symmetric, holds = self.columns is None, self.hold and dtype == self.dtype
        tiles = source.tiles(sides[0], None if symmetric else sides[1], last=holds)
        if holds and not self._held:
            self._held.extend(list(tiles))
        products = [
            empty((len(side), block.shape[1]), np.float64, like=rows).zero_()
            for side, block in zip(sides, blocks, strict=False)
        ]
        mirror = (blocks[-1], products[-1]) if symmetric or len(blocks) == 2 else None
        multiply(self._held if holds else tiles, blocks[0], products[0], mirror)
        return products

    @cached_property
    def _held(self) -> list[Tile]:
        return []

    def _excess_error(self, products: list[np.ndarray], dtype: str) -> float:
        """The relative error in the check columns, or zero if rounding explains it."""
        down, across = self._panels
        true, size, rounding = self._reference
        errors = [
            np.linalg.norm(product[panel.checked, -1] - tile @ _check_weights(tile.shape[1]))
            for product, panel, tile in zip(products, (down, across), (true, true.T), strict=False)
        ]
        error = float(np.max(errors))
        if dtype == "float32":
            return 0.0 if error <= _FLOAT32_SLACK * rounding < np.inf else np.inf
        # An overflow passes here, and is refused where it is on the processor too.
        allowed = _FLOAT64_SLACK * (size + np.nan_to_num(rounding, posinf=0) / _FLOAT32_EPS)
        return error / size if allowed < error < np.inf else 0.0

    @cached_property
    def _reference(self) -> tuple[np.ndarray, float, float]:
        """The checked rows' tile, the size of its terms, and what float32 loses of it here."""
        kernel, (a, b) = self.kernel, (panel.sample for panel in self._panels)
        true, origin = kernel.tile(a, b), np.zeros(a.shape[1])
        own = [abs(kernel.diagonal(x) + 2 * kernel.lift(x, origin)).sum() for x in (a, b)]
        norm = float(np.linalg.norm(true))
        lost = float(np.linalg.norm(kernel.tile(a, b, np.float32) - true))
        return true, norm + float(np.sqrt(own).prod()), lost + _FLOAT32_EPS * norm


def _check_weights(count: int) -> np.ndarray:
    """Numbers near 1 of either sign, which need every digit of float32 and no more."""
    return (np.sqrt(2) * np.cos(np.arange(1, count + 1) ** 2)).astype(np.float32)


def _with_check_column(vectors: np.ndarray, panel: Panel, dtype: str) -> np.ndarray:
    extended = np.zeros((len(vectors), vectors.shape[1] + 1), dtype)
    extended[:, :-1] = vectors
    extended[panel.checked, -1] = _check_weights(len(panel.checked))
    return extended
