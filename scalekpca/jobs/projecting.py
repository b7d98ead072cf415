"""Projecting more rows with a fitted model: a job's `transform` section, and that command."""

from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import numpy as np

from scalekpca.analyses.monitoring.monitor import Monitor
from scalekpca.errors import InputError
from scalekpca.io.dataset import Dataset, Input
from scalekpca.io.writers import Format
from scalekpca.jobs.files import read, require_memory_to_write, require_not_input, require_room
from scalekpca.jobs.gap_codes import require_no_gap_code
from scalekpca.jobs.scores import write_scores
from scalekpca.jobs.watching import Watcher
from scalekpca.model.saving import SavedModel
from scalekpca.prepare.statistics import column_statistics
from scalekpca.prepare.training_range import changed_constants
from scalekpca.rows.layout import Layout
from scalekpca.rows.names import listed
from scalekpca.runtime.compute import Compute
from scalekpca.runtime.session import Session, open_session
from scalekpca.storage.model_store import is_only_a_model
from scalekpca.storage.ownership import is_result, record_name, write_record
from scalekpca.storage.results import staged


def transform_file(
    model_path: Path, spec: Input, compute: Compute, output: Path, overwrite: bool
) -> tuple[dict[str, Any], list[str]]:
    """Write the scores of `spec`'s rows. Returns counts of what was found, and any warnings."""
    form: Any = output.suffix.lower().lstrip(".")
    if form not in get_args(Format):
        raise InputError(f"The output {output} must end in .parquet, .csv, .npy or .zarr.")
    if is_only_a_model(output):
        raise InputError(f"{output} is a model, which scores never replace. Name another output.")
    if output.exists():
        require_not_input(spec.path or "", output.parent, {output.name})
    record = record_name(output.name)
    ours = {output.name, record} if is_result(output) else {record}
    with (
        staged(output.parent, ours, overwrite or output.name not in ours) as staging,
        open_session(compute, whole_process=True) as session,
    ):
        path = staging.claim(output.name)
        saved = SavedModel.read(model_path, session.resources().memory / 5)
        if not saved.fitted.projection.width:
            raise InputError(f"{model_path} has no component, so there are no scores to write.")
        session.require_readable(saved.fitted.projection.basis)
        dataset = read_like(spec, saved.layout, saved.fitted.projection.n_features, session)
        if not Monitor.stored_in(saved):  # for which a stuck sensor is an alarm
            require_no_gap_code(dataset, spec.path or "", session)
        watcher = Watcher(saved, dataset, plotted=False)
        require_memory_to_write(watcher.outputs.names, session)
        require_room(output.parent, [dataset], watcher.outputs.names, form)
        warnings = project(saved, dataset, spec.path or "", path, form, session, watcher)
        write_record(staging.claim(record), path)
        session.work_dir.discard_scores()
    return watcher.tallies() | {"n_rows": dataset.n_input_rows, "read": dataset.origin}, warnings


def read_like(spec: Input, layout: Layout, n_features: int, session: Session) -> Dataset:
    dataset = read(spec, session, layout)
    if dataset.rows.n_features != n_features:
        names = f": {listed(layout.columns)}" if layout.columns else ""
        raise InputError(
            f"{spec.path} has {dataset.rows.n_features} features, but the model has "
            f"{n_features}{names}. Give the same columns, or name them in input.columns."
        )
    model_named, new_named = (bool(x.columns) and x.has_names for x in (layout, dataset.layout))
    if model_named != new_named:
        order = listed((layout if model_named else dataset.layout).columns or [])
        note = f"{spec.path} is matched by position: the order is taken to be {order}."
        return replace(dataset, notes=(*dataset.notes, note))
    return dataset


def project(
    saved: SavedModel,
    dataset: Dataset,
    source: str,
    path: Path,
    form: Format,
    session: Session,
    watcher: Watcher,
) -> list[str]:
    """Write the scores, and return warnings."""
    warnings, model, scaling = list(dataset.notes), saved.fitted, saved.fitted.projection.scaling
    statistics = column_statistics(
        replace(dataset.rows, as_dense=bool(scaling.constants.size)),
        np.random.default_rng(0),
        session,
    )
    names = saved.layout.columns or dataset.layout.columns
    if statistics.low.size:
        ends = np.stack([statistics.low, statistics.high])
        warnings += changed_constants(scaling, ends, names, source)
    if (strays := model.training_range.strays(statistics)).size and not Monitor.stored_in(saved):
        names = dataset.layout.columns or [f"column {i}" for i in range(dataset.rows.n_features)]
        ranges = [
            f"{names[i]} runs from {statistics.low[i]:.4g} to {statistics.high[i]:.4g} (in "
            f"training, {model.training_range.low[i]:.4g} to {model.training_range.high[i]:.4g})"
            for i in strays
        ]
        warnings.append(
            f"Rows of {source} lie far outside the training data, so their scores mean little: "
            f"{listed(ranges, 3)}. Check the units."
        )
    write_scores(dataset, path, form, session, watcher)
    return warnings
