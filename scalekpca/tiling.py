"""Cutting a range of rows into spans, and a symmetric matrix into pairs of them."""

# Up to this many rows, the whole kernel matrix (32 MB in float64) is cheap to hold and to solve
# densely, so landmarks, float32 and a loose tolerance have little to save.
FEW_ROWS = 2000


def spans(length: int, size: int) -> list[slice]:
    """Consecutive slices of `size` rows; the last may be shorter."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def triangle(count: int) -> list[tuple[int, int]]:
    """Index pairs of the upper triangle. The diagonal's half-size work comes last, to fill gaps."""
    above = [(i, j) for i in range(count) for j in range(i + 1, count)]
    return above + [(i, i) for i in range(count)]


def round_up(value: float, multiple: int) -> int:
    return int(-(-value // multiple)) * multiple
