"""Running a job from its input to its result files."""

import json
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from scalekpca.analyses.base import Training
from scalekpca.decomposition.route import choose_route
from scalekpca.io.dataset import Dataset
from scalekpca.io.writers import score_names
from scalekpca.jobs.files import read, require_apart, require_memory_to_write, require_room
from scalekpca.jobs.fitting import fit_job, training_of
from scalekpca.jobs.gap_codes import require_no_gap_code
from scalekpca.jobs.projecting import project, read_like
from scalekpca.jobs.report.page import render_report
from scalekpca.jobs.schema import OPTIONAL, Job
from scalekpca.jobs.scores import write_training_scores
from scalekpca.jobs.summary import summarize, summarize_uses, usage
from scalekpca.jobs.watching import Watcher
from scalekpca.redacting import redacted
from scalekpca.rows.names import default_names, listed
from scalekpca.runtime.session import Session, open_session
from scalekpca.storage.ownership import SUMMARY, content_digest, job_results
from scalekpca.storage.paths import as_path
from scalekpca.storage.results import staged

log = logging.getLogger("scalekpca")

_MODEL, _REPORT = "model.zarr", "report.html"


def run_job(job: Job, overwrite: bool = False) -> dict[str, Any]:
    """Write the job's results, and return its summary."""
    started, folder = time.perf_counter(), as_path(job.output.dir)
    ours = job_results(folder)
    unseen = job.monitor.calibration if job.monitor else None
    for source in filter(None, [job.input.path, unseen, *job.transform.values()]):
        require_apart(source, folder, ours)

    with staged(folder, ours, overwrite) as staging, opened(job) as (job, dataset, session):
        rows, form = dataset.rows, job.output.format or "zarr"
        names = [f"{name}.{form}" for name in ("embedding", *job.transform)]
        embedding, *projected = map(staging.claim, names)
        model_path, report, summary_path = map(staging.claim, [_MODEL, _REPORT, SUMMARY])
        if session.work_dir.named:
            session.shared_folder()
        # Everything that can be refused is, before the long work starts.
        others = {
            path: read_like(job.input.for_path(path), dataset.layout, rows.n_features, session)
            for path in filter(None, [unseen, *job.transform.values()])
        }
        calibration = others[unseen] if unseen else None
        for source, other in others.items():
            if source == unseen or not job.monitor:  # for which a stuck sensor is an alarm
                require_no_gap_code(other, source, session)
        training = training_of(job, dataset, calibration, session)
        _require_room(job, [dataset, *others.values()], training)
        log.info("%s", "\n".join(describe(job, dataset, session)))

        saved, findings, notes = fit_job(job, dataset, training)
        saved.write(model_path)
        summary = summarize(job, dataset, saved.model, session, staging.names) | findings
        summary["warnings"] += notes
        if calibration and (lost := calibration.n_input_rows - len(calibration.rows)):
            summary["warnings"].append(
                f"{lost:,} rows of {unseen} have missing cells, and set no limit."
            )
        watchers = {"embedding": Watcher(saved, dataset, plotted=True)}
        write_training_scores(saved.model, dataset, embedding, form, session, watchers["embedding"])
        if (job.input.id or job.input.label or job.input.keep) and form in ("npy", "zarr"):
            summary["warnings"].append(f"A {form} output holds only numbers, not the id and label.")
        inputs = {"embedding": dataset} | {
            name: others[path] for name, path in job.transform.items()
        }
        for (name, source), path in zip(job.transform.items(), projected, strict=True):
            watchers[name] = Watcher(saved, inputs[name], plotted=False)
            summary["warnings"] += project(
                saved, inputs[name], source, path, form, session, watchers[name]
            )
        summary |= summarize_uses(saved, inputs, watchers, session)
        del saved

        summary = redacted(json.loads(json.dumps(summary)))
        report.write_text(render_report(summary | usage(started), watchers), encoding="utf-8")
        written = [embedding, *projected, model_path, report]
        summary |= {"digests": {path.name: content_digest(path) for path in written}}
        summary |= usage(started)
        summary_path.write_text(json.dumps(summary, indent=2) + "\n")
        session.work_dir.discard_scores()
    return summary


def _require_room(job: Job, datasets: list[Dataset], training: Training) -> None:
    route = choose_route(training.rows, job.model, training.session)
    names = score_names(route.n_components)
    inputs = datasets[0].layout.columns or default_names(training.rows.n_features)
    for kind, options in job.analyses.items():
        names += [column.name for column in kind.planned_columns(options, training, inputs)]
    require_memory_to_write(names, training.session)
    form = job.output.format or "zarr"
    require_room(as_path(job.output.dir), datasets, names, form, route.model_bytes)


def plan_job(job: Job) -> list[str]:
    with opened(job) as (job, dataset, session):
        # The training rows stand in for calibration rows, which a plan does not read.
        training_of(
            job, dataset, dataset if job.monitor and job.monitor.calibration else None, session
        )
        return describe(job, dataset, session)


@contextmanager
def opened(job: Job) -> Iterator[tuple[Job, Dataset, Session]]:
    with open_session(job.compute.with_jobs(job.model.n_jobs), whole_process=True) as session:
        session.resources().require("Reading, writing and plotting", 110e6)
        dataset = read(job.input, session)
        if job.input.path and job.model.kernel_name != "precomputed":
            require_no_gap_code(dataset, job.input.path, session)
            session.release_unused()
        yield job.completed(dataset), dataset, session


def describe(job: Job, dataset: Dataset, session: Session) -> list[str]:
    """What will be done, or a LimitError if it cannot be."""
    rows, model = dataset.rows, job.model
    lines = {"Input": f"{len(rows):,} rows x {rows.n_features:,} features"}
    if dataset.files:
        lines["Read"] = dataset.origin
    if dataset.layout.columns and not job.input.columns:
        lines["Columns"] = listed(dataset.layout.inputs or dataset.layout.columns)
    if dataset.carried_names:
        lines["Copied"] = listed(list(dataset.carried_names))
    if dataset.left_out:
        lines["Left out"] = listed([f"{name} ({why})" for name, why in dataset.left_out.items()])
    gamma = getattr(model.formula, "gamma", "")
    gamma = "" if gamma == "" else f", gamma {'1/d' if gamma is None else gamma}"
    count = (
        f"{model.variance_share:.4g} of the variance in"
        if model.variance_share
        else model.n_components or "all"
    )
    scaling = "standardized" if model.standardize else "not standardized"
    lines["Model"] = f"{count} components, {model.kernel_name} kernel{gamma}, {scaling}"
    if job.tune:
        lines["Model"] += ", until tuning chooses the kernel and gamma"
    lines |= choose_route(rows, model, session).explain()
    if sections := [name for name in OPTIONAL if getattr(job, name)]:
        lines["Also"] = f"{', '.join(sections)}, whose time and memory are not counted above"
    return [f"{name + ':':<11}{text}" for name, text in lines.items()]
