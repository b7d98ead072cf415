"""The contents of summary.json. See docs/formats.md."""

import time
from typing import Any

from scalekpca import __version__
from scalekpca.data.dataset import Dataset
from scalekpca.jobs.schema import Job
from scalekpca.methods.model import Model
from scalekpca.runtime.memory import peak_memory
from scalekpca.runtime.session import Session
from scalekpca.storage.results import SUMMARY_FORMAT


def summarize(
    job: Job, dataset: Dataset, model: Model, session: Session, files: list[str]
) -> dict[str, Any]:
    ratio = model.explained_variance_ratio
    resolved = job.model_dump(mode="json")
    resolved["compute"] |= {
        "memory_limit": job.compute.memory_limit or job.compute.limit_bytes,
        "scheduler": _without_secrets(job.compute.scheduler or "threads"),
        "n_workers": session.executor.n_threads,
    }
    return {
        "format": SUMMARY_FORMAT,
        "version": 1,
        "scalekpca_version": __version__,
        "n_samples": model.n_samples,
        "n_dropped": dataset.n_input_rows - model.n_samples,
        "n_features": dataset.rows.n_features,
        "columns": dataset.layout.columns,
        "columns_left_out": dataset.left_out,
        "method": model.method,
        **model.details,
        "gamma": model.gamma,
        "n_components": len(model.eigenvalues),
        "eigenvalues": model.eigenvalues.tolist(),
        "explained_variance_ratio": None if ratio is None else ratio.tolist(),
        "eigenvalue_error": model.eigenvalue_error.tolist(),
        "residuals": model.residuals.tolist(),
        "worst_rows": [
            {"row": row, "unexplained": distance}
            for row, distance in zip(
                dataset.input_rows(list(model.worst_rows)), model.worst_rows.values(), strict=True
            )
        ],
        "n_passes": model.n_passes,
        "warnings": [*dataset.notes, *model.notes],
        "files": files,
        "job": resolved,
    }


def _without_secrets(scheduler: Any) -> Any:
    """Of a cluster class's arguments, only numbers are sure to hold no password or token."""
    if not isinstance(scheduler, dict):
        return scheduler
    return {
        k: v if k == "class" or isinstance(v, int | float) else "***" for k, v in scheduler.items()
    }


def usage(started: float) -> dict[str, float]:
    return {"seconds": round(time.perf_counter() - started, 3), "peak_memory_bytes": peak_memory()}
