"""The training rows' scores: from the eigenvectors if the model holds them, or else projected."""

from collections.abc import Callable

import numpy as np

from scalekpca.model.fitted import Model
from scalekpca.prepare.sampling import take
from scalekpca.rows.source import Rows, Scaling
from scalekpca.runtime.session import Session
from scalekpca.storage.codecs import chunk_shape
from scalekpca.tiling import spans


def sampled_scores(
    model: Model, rows: Rows, indices: np.ndarray, session: Session, raw: np.ndarray | None = None
) -> np.ndarray:
    """`raw` are the rows at these indices, if they were read already."""
    if model.spectrum.eigenvectors is not None:
        return model.spectrum.scores(indices)
    raw = take(rows.scaled(Scaling()), indices, session) if raw is None else raw
    return model.projection.collect(Rows.of(raw), session)


def stream_scores(
    model: Model, rows: Rows, consume: Callable[[slice, np.ndarray], object], session: Session
) -> None:
    if model.spectrum.eigenvectors is None:
        model.projection.stream(rows, consume, session)
        return
    for span in spans(model.report.n_samples, chunk_shape(model.spectrum.eigenvectors.shape)[0]):
        consume(span, model.spectrum.scores(span))
