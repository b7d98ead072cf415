"""What each command does and says."""

import logging
from argparse import Namespace
from pathlib import Path
from typing import Any

from scalekpca.errors import InputError
from scalekpca.jobs.loading import build_job, load_job
from scalekpca.jobs.projecting import transform_file
from scalekpca.jobs.running import plan_job, run_job
from scalekpca.jobs.schema import Job
from scalekpca.redacting import redacted
from scalekpca.runtime.memory import format_size
from scalekpca.storage.paths import as_path

log = logging.getLogger("scalekpca")


def run(arguments: Namespace, path: Path) -> None:
    if len(arguments.jobs) > 1:
        log.info("== %s", path)
    _run(load_job(path, arguments.set), arguments.overwrite)


def plan(arguments: Namespace, path: Path) -> None:
    print(redacted("\n".join(plan_job(load_job(path, arguments.set)))))


def fit(arguments: Namespace, data: str) -> None:
    def given(*names: str) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(arguments, name)) is not None}

    document = {
        "input": {"path": data} | given("id", "label", "columns", "exclude"),
        "model": given("n_components", "kernel", "gamma"),
        "output": {"dir": arguments.output},
    }
    _run(build_job(document, arguments.set), arguments.overwrite)


def transform(arguments: Namespace, data: str) -> None:
    for text in arguments.set:
        if not text.startswith(("input.", "compute.")):
            raise InputError(f"--set {text}: transform takes only input and compute settings.")
    job = build_job({"input": {"path": data}, "output": {"dir": "."}}, arguments.set)
    output = as_path(arguments.output)
    found, warnings = transform_file(
        as_path(arguments.model), job.input, job.compute, output, arguments.overwrite
    )
    log.info("Read:      %s", found["read"])
    _warn(warnings)
    _tell(Path(redacted(data)).name, found)
    log.info(f"Wrote:     the scores of {found['n_rows']:,} rows to {output}")


def _tell(name: str, found: dict[str, Any]) -> None:
    forms = {
        "n_alarm": "{:,} alarms",
        "n_far": "{:,} rows far from the training data",
        "accuracy": "{:.1%} classified right",
        "cluster_sizes": "clusters of {} rows",
    }
    if told := [form.format(found[key]) for key, form in forms.items() if key in found]:
        log.info("Found:     in %s, %.300s", name, "; ".join(told))


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        log.warning("Warning: %s", warning)


def _run(job: Job, overwrite: bool) -> None:
    summary = run_job(job, overwrite)
    _warn(summary["warnings"])
    for name, found in summary.get("outputs", {}).items():
        _tell(name, found)
    if "fisher" in summary:
        log.info(f"Fisher:    {summary['fisher']['held_out_accuracy']:.1%} held-out accuracy")
    values, ratios = summary["eigenvalues"], summary["explained_variance_ratio"]
    shown = ", ".join(f"{value:.6g}" for value in values[:5]) + (", ..." if values[5:] else "")
    share = f"; {sum(ratios):.1%} of the variance" if ratios else ""
    log.info(
        f"Result:    eigenvalues {shown}{share}\n"
        f"Accuracy:  {summary['method']}, relative eigenvalue error about "
        f"{max(summary['eigenvalue_error']):.0e} or less\n"
        f"Took:      {summary['seconds']:.1f} s, kernel sweeps {summary['n_passes']}, "
        f"peak memory {format_size(summary['peak_memory_bytes'])}\n"
        f"Wrote:     {', '.join(summary['files'])} in {job.output.dir}"
    )
