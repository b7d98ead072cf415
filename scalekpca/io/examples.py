"""Data sets that let a job run with no file."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from scalekpca.tiling import spans

_DEFAULT_ROWS = 5000


def example_batches(name: str, n_rows: int | None) -> Iterator[pa.RecordBatch]:
    """The example as a table, with its classes in the column `label`."""
    if name == "digits":
        from sklearn.datasets import load_digits

        digits = load_digits()
        columns = dict(zip(digits.feature_names, digits.data.T, strict=True))
        yield pa.record_batch(columns | {"label": digits.target})
        return
    rng = np.random.default_rng(0)
    generate = _circles if name == "circles" else _swiss_roll
    for span in spans(n_rows or _DEFAULT_ROWS, 65536):
        yield pa.record_batch(generate(span.stop - span.start, rng))


def _circles(n: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    inner, angle = rng.integers(2, size=n), rng.uniform(0, 2 * np.pi, n)
    x, y = np.where(inner, 0.3, 1) * [np.cos(angle), np.sin(angle)] + rng.normal(0, 0.05, (2, n))
    return {"x": x, "y": y, "label": inner}


def _swiss_roll(n: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    along = rng.random(n)
    angle = 1.5 * np.pi * (1 + 2 * along)
    x, y, z = angle * np.cos(angle), 21 * rng.random(n), angle * np.sin(angle)
    return {"x": x, "y": y, "z": z, "label": (6 * along).astype(int)}
