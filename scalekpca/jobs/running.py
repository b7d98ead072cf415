"""Running a job from its input to its result files."""

import json
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from scalekpca.data.columns import listed
from scalekpca.data.dataset import Dataset
from scalekpca.data.writers import is_embedding
from scalekpca.errors import InputError, redacted
from scalekpca.jobs.io import read, require_room
from scalekpca.jobs.projecting import project, read_like
from scalekpca.jobs.report import PlotSample, render_report
from scalekpca.jobs.schema import Job
from scalekpca.jobs.scores import write_training_scores
from scalekpca.jobs.summary import summarize, usage
from scalekpca.methods.choice import choose_method
from scalekpca.methods.fit import explain, fit
from scalekpca.methods.saved import Saved
from scalekpca.runtime.session import Session, open_session
from scalekpca.storage.paths import as_path
from scalekpca.storage.results import SUMMARY, earlier_results, staged

log = logging.getLogger("scalekpca")

_MODEL, _REPORT = "model.zarr", "report.html"


def run_job(job: Job, overwrite: bool = False) -> dict[str, Any]:
    """Write the job's results, and return its summary."""
    started, folder = time.perf_counter(), as_path(job.output.dir)
    ours = {name for name in earlier_results(folder) if _still_ours(folder / name)}
    for source in filter(None, [job.input.path, *job.transform.values()]):
        _require_apart(source, folder, ours)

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
            for path in job.transform.values()
        }
        count = min(job.model.n_components or len(rows), len(rows))
        exact = choose_method(len(rows), job.model, job.compute).method == "exact"
        model_bytes = (rows.nbytes + 8 * count * len(rows)) * exact
        require_room(folder, [dataset, *others.values()], count, form, model_bytes)
        log.info("%s", "\n".join(describe(job, dataset, session)))

        model, sample = fit(rows, job.model, session), PlotSample(dataset)
        write_training_scores(model, dataset, embedding, form, session, sample)
        Saved(job.model, model, dataset.layout).write(model_path)
        summary = summarize(job, dataset, model, session, staging.names)
        if (job.input.id or job.input.label) and form in ("npy", "zarr"):
            summary["warnings"].append(f"A {form} output holds only scores, not the id and label.")
        for source, path in zip(job.transform.values(), projected, strict=True):
            summary["warnings"] += project(model, others[source], source, path, form, session)
        del model

        summary = json.loads(redacted(json.dumps(summary)))
        report.write_text(render_report(summary | usage(started), sample), encoding="utf-8")
        summary |= usage(started)
        summary_path.write_text(json.dumps(summary, indent=2) + "\n")
        session.work_dir.discard_scores()
    return summary


def _require_apart(source: str, folder: Path, ours: set[str]) -> None:
    def within(inner: object, outer: object) -> bool:
        return Path(str(inner)).is_relative_to(str(outer))

    if within(folder, source) and (source.endswith(".zarr") or within(source, folder)):
        raise InputError(
            f"The results would lie inside their input, {source}. Name another folder."
        )
    if any(within(source, folder / name) for name in ours):
        raise InputError(
            f"The results would replace their own input, {source}. Name another folder."
        )


def _still_ours(path: Path) -> bool:
    """Whether a file that an earlier run wrote has not since been replaced by the user's own."""
    return path.name in (_MODEL, _REPORT, SUMMARY) or is_embedding(path)


def plan_job(job: Job) -> list[str]:
    with opened(job) as (job, dataset, session):
        return describe(job, dataset, session)


@contextmanager
def opened(job: Job) -> Iterator[tuple[Job, Dataset, Session]]:
    with open_session(job.compute, whole_process=True) as session:
        session.resources().require("Reading, writing and plotting", 110e6)
        dataset = read(job.input, session)
        yield job.completed(dataset), dataset, session


def describe(job: Job, dataset: Dataset, session: Session) -> list[str]:
    """What will be done, or a LimitError if it cannot be."""
    rows, model = dataset.rows, job.model
    lines = {"Input": f"{len(rows):,} rows x {rows.n_features:,} features"}
    if dataset.layout.columns and not job.input.columns:
        lines["Columns"] = listed(dataset.layout.columns)
    if dataset.left_out:
        lines["Left out"] = listed([f"{name} ({why})" for name, why in dataset.left_out.items()])
    gamma = "" if model.kernel in ("linear", "cosine") else f", gamma {model.gamma or '1/d'}"
    scaling = "standardized" if model.standardize else "not standardized"
    lines["Model"] = (
        f"{model.n_components or 'all'} components, {model.kernel} kernel{gamma}, {scaling}"
    )
    lines |= explain(rows, model, session)
    return [f"{name + ':':<11}{text}" for name, text in lines.items()]
