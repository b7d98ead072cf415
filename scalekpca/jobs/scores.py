"""Computing scores on the workers and getting them into an output file."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from scalekpca.io.dataset import Dataset
from scalekpca.io.writers import Format, create_zarr, embedding_writer
from scalekpca.jobs.outputs import Outputs
from scalekpca.jobs.watching import Watcher, thinned
from scalekpca.kernels.specs import to_spec
from scalekpca.model.fitted import Model
from scalekpca.model.scores import stream_scores
from scalekpca.prepare.fingerprint import block_digests, fingerprint
from scalekpca.rows.source import Rows
from scalekpca.runtime.session import Session
from scalekpca.storage.checkpoints import Checkpoints, digest
from scalekpca.storage.paths import zarr_store


def write_training_scores(
    model: Model, dataset: Dataset, path: Path, form: Format, session: Session, watcher: Watcher
) -> None:
    if model.spectrum.eigenvectors is None or watcher.outputs.needs_mean_term:
        write_scores(dataset, path, form, session, watcher)
    elif not watcher.outputs.only_scores:
        write_scores(dataset, path, form, session, watcher, model.spectrum.scores())
    else:
        with embedding_writer(path, form, dataset, watcher.outputs.columns, watcher.add) as write:
            stream_scores(model, dataset.rows, lambda _, scores: write(scores), session)


def write_scores(
    dataset: Dataset,
    path: Path,
    form: Format,
    session: Session,
    watcher: Watcher,
    known: np.ndarray | None = None,
) -> None:
    outputs, executor, rows = watcher.outputs, session.executor, dataset.rows
    # A power of two, so that a rerun with a little more or less memory cuts the same spans.
    size = session.resources().rows_per_task(rows, **outputs.sizes)
    parts = [rows.part(span) for span in rows.spans(1 << (size.bit_length() - 1))]
    scorer = executor.broadcast(_Scorer.of(outputs, session))

    in_place = dataset.shape == (len(rows),) and dataset.layout.label is None
    if form == "zarr" and in_place and outputs.only_scores and session.workers_see(path.parent):
        create_zarr(path, dataset.shape, outputs.columns, height=len(parts[0]))
        tasks = [(part, scorer, path, watcher.plotted_fraction) for part in parts]
        executor.each("Projecting", _write_chunk, tasks, lambda _, few: watcher.keep(few))
        return
    work = [(p, scorer, None if known is None else known[p.start : p.stop]) for p in parts]
    with embedding_writer(path, form, dataset, outputs.columns, watcher.add) as write:
        executor.each("Projecting", _score, work, lambda _, scores: write(scores))


@dataclass(frozen=True)
class _Scorer:
    """Scores, kept under the name of the model and the rows that they came from."""

    outputs: Outputs
    name: str
    checkpoints: Checkpoints

    @classmethod
    def of(cls, outputs: Outputs, session: Session) -> "_Scorer":
        checkpoints, name = session.work_dir.score_checkpoints(), ""
        if checkpoints.folder:
            session.shared_folder()
            for part in outputs.projections:
                basis, scaling = fingerprint(part.basis, session), part.scaling
                numbers = part.weights, part.offset, scaling.center, scaling.scale, part.fill
                name = digest(name, to_spec(part.kernel), part.kernel, basis, *numbers)
            name = digest(name, outputs.columns, outputs.recipe)
        placed = [projection.placed(session) for projection in outputs.projections]
        return cls(replace(outputs, projections=placed), name, checkpoints)


def _score(rows: Rows, scorer: _Scorer, known: np.ndarray | None = None) -> np.ndarray:
    if scorer.checkpoints.folder is None:
        return scorer.outputs.apply(rows, known)
    rows = rows.holding(rows.read())
    name = digest(scorer.name, block_digests(rows))
    return scorer.checkpoints.remember(name, lambda: [scorer.outputs.apply(rows, known)])[0]


def _write_chunk(rows: Rows, scorer: _Scorer, path: Path, share: float) -> np.ndarray:
    """Write one whole chunk, which no other task touches. Returns a few rows of it, to plot."""
    import zarr

    scores = _score(rows, scorer)
    zarr.open_array(zarr_store(path), mode="r+")[rows.start : rows.stop] = scores
    return scores[thinned(len(scores), share, rows.start), :3]
