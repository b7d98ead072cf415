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
from scalekpca.data.readers import open_input
from scalekpca.data.writers import embedding_writer, output_bytes, require_distinct_names
from scalekpca.errors import InputError, LimitError
from scalekpca.jobs.schema import Job
from scalekpca.jobs.summary import summarize
from scalekpca.methods.fit import explain, fit
from scalekpca.runtime.memory import format_size
from scalekpca.runtime.session import Session, open_session
from scalekpca.storage.results import SUMMARY, earlier_results, staged
from scalekpca.storage.work_dir import free_bytes

log = logging.getLogger("scalekpca")


def run_job(job: Job, overwrite: bool = False) -> dict[str, Any]:
    """Write the job's results, and return its summary."""
    started, folder = time.perf_counter(), Path(job.output.dir)
    ours = earlier_results(folder)
    if job.input.path and any(Path(job.input.path).is_relative_to(folder / name) for name in ours):
        raise InputError(
            f"The results would replace their own input. Name a folder other than {folder}."
        )
    with staged(folder, ours, overwrite) as staging, opened(job) as (job, dataset, session):
        form = job.output.format or "zarr"
        embedding = staging.claim(f"embedding.{form}")
        summary_file = staging.claim(SUMMARY)
        count = min(job.model.n_components or len(dataset.rows), len(dataset.rows))
        require_distinct_names(dataset, count)
        _require_space(folder, output_bytes(dataset.n_input_rows, count, form))
        log.info("%s", "\n".join(describe(job, dataset, session)))

        model = fit(dataset.rows, job.model, session)
        with embedding_writer(embedding, form, dataset, len(model.eigenvalues)) as write:
            model.stream_training_scores(dataset.rows, session, lambda _, scores: write(scores))
        seconds = time.perf_counter() - started
        summary = summarize(job, dataset, model, session, staging.names, seconds)
        summary_file.write_text(json.dumps(summary, indent=2) + "\n")
    return summary


def plan_job(job: Job) -> list[str]:
    with opened(job) as (job, dataset, session):
        return describe(job, dataset, session)


@contextmanager
def opened(job: Job) -> Iterator[tuple[Job, Dataset, Session]]:
    with open_session(job.compute, whole_process=True) as session:
        session.resources().require("Any job", 40e6)
        dataset = open_input(job.input, session.work_dir)
        yield job.completed(dataset), dataset, session


def describe(job: Job, dataset: Dataset, session: Session) -> list[str]:
    """What will be done, or a LimitError if it cannot be."""
    rows, model = dataset.rows, job.model
    lines = {"Input": f"{len(rows):,} rows x {rows.n_features:,} features"}
    if dataset.columns and not job.input.columns:
        lines["Columns"] = listed(dataset.columns)
    if dataset.left_out:
        lines["Left out"] = listed([f"{name} ({why})" for name, why in dataset.left_out.items()])
    gamma = "" if model.kernel in ("linear", "cosine") else f", gamma {model.gamma or '1/d'}"
    scaling = "standardized" if model.standardize else "not standardized"
    lines["Model"] = (
        f"{model.n_components or 'all'} components, {model.kernel} kernel{gamma}, {scaling}"
    )
    lines |= explain(rows, model, session)
    return [f"{name + ':':<11}{text}" for name, text in lines.items()]


def _require_space(folder: Path, size: int) -> None:
    if size > (free := free_bytes(folder)):
        raise LimitError(
            f"The results need {format_size(size)} of disk, but {folder} has {format_size(free)} "
            "free. Make room, or name another output."
        )
