"""How every array of numbers that we write is encoded."""

import math
from typing import Any

import numpy as np

# Compression saves a tenth on such numbers and reads five times slower. With NaN as the fill
# value, a missing chunk shows.
CHECKED: dict[str, Any] = {"compressors": [{"name": "crc32c"}], "fill_value": np.nan}
CHUNK_BYTES = 2**22


def chunk_shape(shape: tuple[int, ...], itemsize: int = 8) -> tuple[int, ...]:
    """Whole rows, a few megabytes at a time."""
    height = min(shape[0], CHUNK_BYTES // (itemsize * math.prod(shape[1:]) or 1))
    return tuple(max(1, side) for side in (height, *shape[1:]))
