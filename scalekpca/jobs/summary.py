"""The contents of summary.json. See docs/formats.md."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from scalekpca import __version__
from scalekpca.analyses.monitoring.contributions import contributions
from scalekpca.analyses.monitoring.monitor import Monitor
from scalekpca.analyses.preimage import Denoising, denoiser
from scalekpca.io.dataset import Dataset
from scalekpca.jobs.outputs import input_names
from scalekpca.jobs.schema import OPTIONAL, Job
from scalekpca.jobs.watching import Watcher
from scalekpca.kernels.specs import to_spec
from scalekpca.model.fitted import Model
from scalekpca.model.saving import SavedModel
from scalekpca.prepare.sampling import take
from scalekpca.rows.source import Rows
from scalekpca.runtime.memory import peak_memory
from scalekpca.runtime.session import Session
from scalekpca.storage.ownership import SUMMARY_FORMAT

_EXPLAINED_UP_TO = 200  # features. The cost of contributions grows with their square.


def summarize(
    job: Job, dataset: Dataset, model: Model, session: Session, files: list[str]
) -> dict[str, Any]:
    ratio = model.spectrum.explained_variance_ratio
    resolved = job.model_dump(mode="json", exclude={n for n in OPTIONAL if not getattr(job, n)})
    resolved = {name: resolved[name] for name in sorted(resolved, key=OPTIONAL.__contains__)}
    if job.fisher:  # what it leaves out follows the model
        resolved["fisher"] = job.fisher.model_dump(mode="json", exclude_unset=True)
    resolved["compute"] |= {
        "memory_limit": job.compute.memory_limit or job.compute.limit_bytes,
        "scheduler": _without_secrets(job.compute.scheduler or "threads"),
        "n_workers": session.executor.n_threads,
    }
    return {
        "format": SUMMARY_FORMAT,
        "version": 1,
        "scalekpca_version": __version__,
        "source": {"files": list(dataset.files), "key": dataset.key, "shape": dataset.positions},
        "n_samples": model.report.n_samples,
        "n_dropped": dataset.n_input_rows - model.report.n_samples,
        "n_features": dataset.rows.n_features,
        "columns": dataset.layout.columns,
        "columns_left_out": dataset.left_out,
        "method": model.report.method,
        **model.report.details,
        "device": str(session.device or "cpu"),
        "kernel": to_spec(model.projection.kernel),
        "gamma": model.report.gamma,
        "n_components": len(model.spectrum.eigenvalues),
        "eigenvalues": model.spectrum.eigenvalues.tolist(),
        "explained_variance_ratio": None if ratio is None else ratio.tolist(),
        "eigenvalue_error": model.spectrum.eigenvalue_error.tolist(),
        "residuals": model.spectrum.residuals.tolist(),
        "worst_rows": [
            {"row": row, "unexplained": distance}
            for row, distance in zip(
                dataset.input_rows(list(model.report.worst_rows)),
                model.report.worst_rows.values(),
                strict=True,
            )
        ],
        "n_passes": model.report.n_passes,
        "warnings": [*dataset.notes, *model.report.notes],
        "files": files,
        "job": resolved,
    }


def summarize_uses(
    saved: SavedModel, inputs: dict[str, Dataset], watchers: dict[str, Watcher], session: Session
) -> dict[str, Any]:
    """What the model's uses found in each output."""
    model, outputs = saved.model, watchers["embedding"].outputs
    if outputs.only_scores:
        return {}
    found = {name: watcher.tallies() for name, watcher in watchers.items()}
    summary: dict[str, Any] = {"output_columns": outputs.names, "outputs": found}

    def sampled(name: str, indices: np.ndarray) -> np.ndarray:
        return take(replace(inputs[name].rows, as_dense=True), indices, session)

    def largest(sizes: np.ndarray) -> dict[str, float]:
        names = input_names(saved)
        return {names[i]: float(sizes[i]) for i in np.argsort(-sizes)[:10] if sizes[i] > 0}

    monitor = None if model.projection.basis.is_sparse else Monitor.stored_in(saved)
    for name, watcher in watchers.items():
        input_rows, indices = watcher.strongest
        if monitor and input_rows and model.projection.n_features <= _EXPLAINED_UP_TO:
            explain = contributions(model, monitor.limits)
            falls = explain.collect(Rows.of(sampled(name, indices)), session)
            shares = falls / np.maximum(falls.sum(axis=1, keepdims=True), 1e-300)
            found[name] |= {"strongest_alarms": input_rows, "drivers": largest(shares.mean(axis=0))}
    if Denoising.stored_in(saved):
        rows = sampled(
            "embedding", np.unique(np.linspace(0, model.report.n_samples - 1, 500).astype(int))
        )
        changes = denoiser(model).collect(Rows.of(rows), session)[:, :-1] - rows
        summary["denoise"] = {"largest_changes": largest(np.sqrt((changes**2).mean(axis=0)))}
    return summary


def _without_secrets(scheduler: Any) -> Any:
    """Of a cluster class's arguments, only numbers are sure to hold no password or token."""
    if not isinstance(scheduler, dict):
        return scheduler
    return {
        k: v if k == "class" or isinstance(v, int | float) else "***" for k, v in scheduler.items()
    }


def usage(started: float) -> dict[str, float]:
    return {"seconds": round(time.perf_counter() - started, 3), "peak_memory_bytes": peak_memory()}
