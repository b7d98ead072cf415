"""Making each component's largest score positive."""

from dataclasses import replace

import numpy as np

from scalekpca.model.fitted import Model
from scalekpca.operators.projection import Projection
from scalekpca.rows.source import Rows
from scalekpca.runtime.rates import FLOAT64_BYTES
from scalekpca.runtime.session import Session
from scalekpca.tiling import spans

_BLOCK = 4096  # rows that are searched at a time
_KEPT_FRACTION = 0.25  # of the memory, for scores that save a pass
_KEPT_BYTES = 40e6  # the most, if the rows are not in memory
_FLOAT32_SLACK, _FLOAT64_SLACK = 1e-5, 1e-9  # sizes this close may differ only by rounding


def leading_entries(vectors: np.ndarray, slack: np.ndarray) -> np.ndarray:
    """Each column's entry of largest size. Sizes within `slack` tie, and the first row wins."""
    if len(vectors) > _BLOCK:  # block by block, to copy little
        blocks = (vectors[span] for span in spans(len(vectors), _BLOCK))
        vectors = np.array([leading_entries(block, slack) for block in blocks])
    sizes = np.abs(vectors.T.copy())
    rows = (sizes >= (sizes.max(axis=1) * (1 - slack))[:, None]).argmax(axis=1)
    return vectors[rows, np.arange(len(rows))]


def oriented(model: Model, rows: Rows, session: Session, scores: np.ndarray | None = None) -> Model:
    """For a model that holds no eigenvectors. Without their `scores`, this takes a pass."""
    projection = model.projection
    slack = np.full(
        projection.width, _FLOAT32_SLACK if projection.float32_reach else _FLOAT64_SLACK
    )
    room = session.resources().memory * _KEPT_FRACTION
    if not rows.in_memory:  # keeping scores saves a pass, but memory must not grow with the rows
        room = min(room, _KEPT_BYTES)
    if scores is None and FLOAT64_BYTES * len(rows) * projection.width < room:
        scores = projection.collect(rows, session)
    if scores is None:
        leaders: list[np.ndarray] = []
        session.stream(
            "Orienting",
            _leading_scores,
            rows,
            (projection.placed(session), slack),
            lambda _, part: leaders.append(part),
            work=len(projection.basis),
        )
    largest = leading_entries(np.array(leaders) if scores is None else scores, slack)
    signs = np.where(largest < 0, -1, 1)
    if scores is not None:
        scores *= signs / np.sqrt(
            np.where(model.spectrum.eigenvalues > 0, model.spectrum.eigenvalues, np.inf)
        )
    weights, offset = projection.weights * signs, projection.offset * signs
    projection = replace(projection, weights=weights, offset=offset)
    spectrum = replace(model.spectrum, eigenvectors=scores)
    return replace(model, projection=projection, spectrum=spectrum)


def _leading_scores(rows: Rows, projection: Projection, slack: np.ndarray) -> np.ndarray:
    blocks = rows.blocks(projection.height)
    leaders = [leading_entries(projection.values(points), slack) for _, points in blocks]
    return leading_entries(np.array(leaders), slack)
