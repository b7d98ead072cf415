"""Arrays that we rely on but do not own, so that a change in them is an error and not a result."""

import math
from dataclasses import dataclass
from typing import Any, Self

import google_crc32c
import numpy as np

from scalekpca.errors import InputError
from scalekpca.tiling import spans

_BLOCK_BYTES = 2**18  # under one checksum. A read rounds out to whole blocks, so they are small.
_READ_BYTES = 2**24  # at once, while the checksums are taken


def checksum(block: np.ndarray) -> int:
    return google_crc32c.value(np.ascontiguousarray(block).reshape(-1).view(np.uint8))


@dataclass(frozen=True)
class Sealed:
    """An array whose rows are checked, as they are read, against what they were."""

    array: Any
    shape: tuple[int, ...]
    dtype: np.dtype
    height: int  # of a block
    checksums: list[int]
    complaint: str  # the error's message

    @classmethod
    def of(cls, array: Any, complaint: str) -> Self:
        row_bytes = array.dtype.itemsize * math.prod(array.shape[1:])
        chunk = (getattr(array, "chunks", None) or [1])[0]
        height = max(1, _BLOCK_BYTES // row_bytes // chunk) * chunk
        checksums = []
        for span in spans(array.shape[0], max(1, _READ_BYTES // (height * row_bytes)) * height):
            checksums += _block_checksums(array[span], height)
        return cls(array, tuple(array.shape), array.dtype, height, checksums, complaint)

    @property
    def chunks(self) -> tuple[int, ...]:
        return getattr(self.array, "chunks", None) or (1,)

    def __getitem__(self, span: slice) -> np.ndarray:
        start, stop, _ = span.indices(self.shape[0])
        blocks = slice(start // self.height, -(-stop // self.height))
        first = blocks.start * self.height
        try:
            rows = np.asarray(self.array[first : min(blocks.stop * self.height, self.shape[0])])
        except (FileNotFoundError, KeyError, ValueError):  # it is gone, or has another shape
            raise InputError(self.complaint) from None
        if _block_checksums(rows, self.height) != self.checksums[blocks]:
            raise InputError(self.complaint)
        return rows[start - first : stop - first]


def unsealed(array: Any) -> Any:
    return array.array if isinstance(array, Sealed) else array


def _block_checksums(rows: np.ndarray, height: int) -> list[int]:
    return [checksum(rows[span]) for span in spans(len(rows), height)]
