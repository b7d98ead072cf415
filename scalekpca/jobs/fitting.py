"""Fitting all that a job asks for: tuning, the model, and its uses."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from scalekpca.analyses.clustering import find_centers
from scalekpca.analyses.fisher.fit import fit_fisher, require_classes
from scalekpca.analyses.fisher.settings import FisherSettings
from scalekpca.analyses.monitoring.limits import require_monitorable, set_limits
from scalekpca.analyses.preimage import needs_inverse
from scalekpca.analyses.tuning import tune
from scalekpca.decomposition.fit import fit, with_block_form
from scalekpca.decomposition.inverse import require_invertible
from scalekpca.errors import InputError
from scalekpca.io.dataset import Dataset
from scalekpca.io.labels import Classes
from scalekpca.jobs.schema import Job
from scalekpca.model.saving import SavedModel
from scalekpca.prepare.settings import Settings
from scalekpca.rows.selection import select
from scalekpca.runtime.session import Session

log = logging.getLogger("scalekpca")

_KERNEL = ("kernel", "gamma", "degree", "coef0", "standardize", "random_state")


def require_possible(job: Job, dataset: Dataset, session: Session) -> None:
    """Refuse, before the long work starts, a section that this input cannot serve."""
    rows = with_block_form(dataset.rows, job.model)
    if job.monitor:
        require_monitorable(rows, job.model, job.monitor.calibration is not None)
        if job.monitor.contributions and rows.is_sparse:
            raise InputError("Contributions need dense rows. Set monitor.contributions to false.")
    if job.clustering:
        job.clustering.require_rows(len(rows))
    if job.denoise:
        require_invertible(rows, job.model, session)
    if job.fisher:
        _classes(dataset)


def fit_job(
    job: Job, dataset: Dataset, calibration: Dataset | None, session: Session
) -> tuple[SavedModel, dict[str, Any], list[str]]:
    """The model, what the summary says of each section, and warnings."""
    rows, settings, findings = dataset.rows, job.model, {}
    notes: list[str] = []
    if job.tune:
        settings, findings["tune"], notes = _tuned(job, dataset, session)
    if job.denoise and needs_inverse(settings.formula):
        settings = settings.model_copy(update={"fit_inverse_transform": True})
    model, uses = fit(rows, settings, session), {}
    if job.monitor:
        unseen, rate = calibration.rows if calibration else None, job.monitor.false_alarm_rate
        limits, more = set_limits(model, rows, unseen, settings, rate, session)
        notes += more
        uses["monitor"] = limits._asdict()
        uses |= {"contributions": {}} if job.monitor.contributions else {}
    if job.clustering:
        centers, more = find_centers(model, rows, job.clustering, settings.random_state, session)
        uses["clustering"] = dict(job.clustering) | {"centers": centers.tolist()}
        notes += more
    if job.denoise:
        uses["denoise"] = {}
    saved = SavedModel(settings, model, dataset.layout, uses)
    if job.fisher:
        fisher = _fisher(job.fisher, settings, dataset, session)
        saved, findings["fisher"] = replace(saved, fisher=fisher), fisher.uses["fisher"]
        notes += [note for note in fisher.model.notes if note not in model.notes]
    findings |= {name: uses[name] for name in uses.keys() - {"contributions"}}
    return saved, findings, notes


def _tuned(
    job: Job, dataset: Dataset, session: Session
) -> tuple[Settings, dict[str, Any], list[str]]:
    assert job.tune
    labels_at = None if dataset.layout.label is None else dataset.labels_at
    tuned = tune(dataset.rows, labels_at, job.model, job.tune, session)
    log.info("%s", tuned)
    best = {name: tuned.best_params.get(name) for name in ("kernel", "gamma")}
    facts = {name: getattr(tuned, name) for name in ("criterion", "n_rows", "table", "best")}
    return job.model.model_copy(update=best), facts, tuned.notes


def _classes(dataset: Dataset) -> Classes:
    if dataset.layout.label is None:
        raise InputError("The fisher section needs classes. Name their column in input.label.")
    classes = Classes.of(dataset)
    require_classes(classes.names, len(classes.codes))
    return classes


def _fisher(
    given: FisherSettings, model: Settings, dataset: Dataset, session: Session
) -> SavedModel:
    """It takes the model's kernel unless it names one. Rows with no label are left out."""
    inherited = {name: getattr(model, name) for name in set(_KERNEL) - given.model_fields_set}
    if "kernel" in given.model_fields_set:
        inherited.pop("gamma", None)
    options, rows = given.model_copy(update=inherited), dataset.rows
    classes, codes, notes = _classes(dataset)
    if (codes < 0).any():
        edges = np.flatnonzero(np.diff(np.r_[False, codes >= 0, False])).reshape(-1, 2).tolist()
        rows, codes = select(rows, [slice(*pair) for pair in edges], 0), codes[codes >= 0]
    with session.apart() as apart:
        fisher = fit_fisher(rows, codes, classes, options, apart)
    fitted = replace(fisher.model, notes=(*notes, *fisher.model.notes))
    return SavedModel(options.for_kpca, fitted, dataset.layout, {"fisher": fisher.facts}, "fisher")
