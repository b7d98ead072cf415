"""Computing scores on the workers and getting them into an output file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scalekpca.data.dataset import Dataset
from scalekpca.data.rows import Rows
from scalekpca.data.writers import Format, create_zarr, embedding_writer
from scalekpca.jobs.report import PlotSample, thinned
from scalekpca.methods.fingerprint import block_digests, fingerprint
from scalekpca.methods.model import Model
from scalekpca.operators.expansion import Expansion
from scalekpca.runtime.session import Session
from scalekpca.storage.checkpoints import Checkpoints, digest
from scalekpca.storage.codecs import chunk_shape
from scalekpca.storage.paths import zarr_store
from scalekpca.tiling import spans


def write_training_scores(
    model: Model, dataset: Dataset, path: Path, form: Format, session: Session, sample: PlotSample
) -> None:
    if model.eigenvectors is None:
        write_scores(model, dataset, path, form, session, sample)
        return
    count = len(model.eigenvalues)
    with embedding_writer(path, form, dataset, count, sample.add) as write:
        for span in spans(model.n_samples, chunk_shape(model.eigenvectors.shape)[0]):
            write(model.eigenvectors[span] * np.sqrt(model.eigenvalues))


def write_scores(
    model: Model,
    dataset: Dataset,
    path: Path,
    form: Format,
    session: Session,
    sample: PlotSample,
) -> None:
    rows, expansion, executor = dataset.rows, model.expansion, session.executor
    # A power of two, so that a rerun with a little more or less memory cuts the same spans.
    size = session.resources().rows_per_task(rows, expansion.width, len(expansion.basis))
    parts = [rows.part(span) for span in rows.spans(1 << (size.bit_length() - 1))]
    scorer = executor.share(_Scorer.of(expansion, session))

    in_place = len(rows) == dataset.n_input_rows and dataset.layout.label is None
    if form == "zarr" and in_place and session.workers_see(path.parent):
        create_zarr(path, (len(rows), expansion.width), height=len(parts[0]))
        tasks = [(part, scorer, path, sample.share) for part in parts]
        executor.each("Projecting", _write_chunk, tasks, lambda _, few: sample.keep(few))
        return
    with embedding_writer(path, form, dataset, expansion.width, sample.add) as write:
        executor.each("Projecting", _score, [(p, scorer) for p in parts], lambda _, x: write(x))


@dataclass(frozen=True)
class _Scorer:
    """Scores, kept under the name of the model and the rows that they came from."""

    expansion: Expansion
    name: str
    checkpoints: Checkpoints

    @classmethod
    def of(cls, expansion: Expansion, session: Session) -> "_Scorer":
        checkpoints, name = session.work_dir.score_checkpoints(), ""
        if checkpoints.folder:
            session.shared_folder()
            basis, scaling = fingerprint(expansion.basis, session), expansion.scaling
            numbers = expansion.weights, expansion.offset, scaling.center, scaling.scale
            name = digest(expansion.kernel, basis, expansion.fill, *numbers)
        return cls(expansion, name, checkpoints)


def _score(rows: Rows, scorer: _Scorer) -> np.ndarray:
    if scorer.checkpoints.folder is None:
        return scorer.expansion.apply(rows)
    rows = rows.holding(rows.read())
    name = digest(scorer.name, block_digests(rows))
    return scorer.checkpoints.remember(name, lambda: [scorer.expansion.apply(rows)])[0]


def _write_chunk(rows: Rows, scorer: _Scorer, path: Path, share: float) -> np.ndarray:
    """Write one whole chunk, which no other task touches. Returns a few rows of it, to plot."""
    import zarr

    scores = _score(rows, scorer)
    zarr.open_array(zarr_store(path), mode="r+")[rows.start : rows.stop] = scores
    return scores[thinned(len(scores), share, rows.start), :3]
