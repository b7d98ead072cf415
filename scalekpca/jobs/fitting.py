"""Fitting all that a job asks for: tuning, the model, and its analyses."""

import logging
from dataclasses import replace
from functools import cache, partial
from typing import Any

from scalekpca.analyses.base import Training
from scalekpca.analyses.tuning import tune
from scalekpca.decomposition.fit import fit
from scalekpca.io.dataset import Dataset
from scalekpca.io.labels import Classes
from scalekpca.jobs.schema import Job
from scalekpca.model.saving import SavedModel
from scalekpca.prepare.settings import Settings
from scalekpca.runtime.session import Session

log = logging.getLogger("scalekpca")


def training_of(
    job: Job, dataset: Dataset, calibration: Dataset | None, session: Session
) -> Training:
    """What the job's analyses learn from, once each has seen that it can."""
    classes = None if dataset.layout.label is None else cache(partial(Classes.of, dataset))
    unseen = calibration.rows if calibration else None
    training = Training(dataset.rows, job.model, session, classes, unseen)
    for kind, options in job.analyses.items():
        kind.check(options, training)
    return training


def fit_job(
    job: Job, dataset: Dataset, training: Training
) -> tuple[SavedModel, dict[str, Any], list[str]]:
    """The model, what the summary says of each section, and warnings."""
    settings, findings, notes = job.model, {}, list[str]()
    if job.tune:
        settings, findings["tune"], notes = _tuned(job, dataset, training.session)
    for kind in job.analyses:
        settings = kind.settings_for(settings)
    model = fit(training.rows, settings, training.session)
    saved = SavedModel(settings, model, dataset.layout)
    for kind, options in job.analyses.items():
        training.session.release_unused()
        analysis, more = kind.fit(options, model, replace(training, settings=settings))
        saved, findings[kind.name] = analysis.added_to(saved), analysis.facts
        notes += more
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
