"""Saving a model with all that it takes to project new rows, and loading it again."""

from copy import deepcopy
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from scalekpca.errors import InputError
from scalekpca.kernels import Kernel
from scalekpca.kernels.custom import own_names, own_parts
from scalekpca.kernels.specs import from_spec, to_spec
from scalekpca.model.fitted import Fitted, Model, mean_of_basis
from scalekpca.model.report import FitReport
from scalekpca.model.spectrum import Spectrum
from scalekpca.operators.projection import Projection
from scalekpca.prepare.settings import Settings
from scalekpca.prepare.training_range import TrainingRange
from scalekpca.rows.arrays import SparseArray
from scalekpca.rows.layout import Layout
from scalekpca.rows.source import Rows, Scaling
from scalekpca.storage.model_store import read_model, write_model

_REPORTED = ("method", "n_samples", "gamma", "n_passes", "details")
_SPECTRUM = ("eigenvalues", "eigenvalue_error", "residuals")
_BLOCK_ROWS = 8192  # of a version 1 model's basis, read at once
_KERNEL_SAMPLE_ROWS = 8  # on which the user's own kernel must give the same values again
_SPARSE_PARTS = ("data", "indices", "indptr")
_LAYOUT = [field.name for field in fields(Layout) if field.name != "fill"]


@dataclass(frozen=True)
class SavedModel:
    """See docs/formats.md for how it is stored."""

    settings: Settings
    fitted: Fitted
    layout: Layout
    uses: dict[str, dict[str, Any]] = field(default_factory=dict)  # each analysis, as plain data
    estimator: str | None = None  # the analysis that `load` gives, if not the kernel PCA itself
    fisher: "SavedModel | None" = None  # a job's classifier, which has a projection of its own

    @property
    def model(self) -> Model:
        assert isinstance(self.fitted, Model)
        return self.fitted

    def write(self, path: Path) -> None:
        facts, arrays = self._facts(), self._arrays()
        if isinstance(self.fitted, Model):
            _add_components(self.fitted, facts, arrays)
        write_model(path, facts, {name: a for name, a in arrays.items() if a is not None})
        if self.fisher:
            self.fisher.write(path / "fisher")

    @classmethod
    def read(
        cls, path: Path, most_bytes: float, kernel: Any = None, kernel_params: Any = None
    ) -> "SavedModel":
        """A basis above `most_bytes` stays on disk."""
        facts, arrays = read_model(path, most_bytes)
        _upgrade(facts, arrays)
        settings = _settings(path, facts, arrays, kernel, kernel_params)
        fitted = _fitted(facts, arrays, _kernel(facts, settings))
        if facts["own_kernel"] and not np.allclose(
            _kernel_sample(fitted.projection), arrays["kernel_sample"], rtol=1e-9, atol=0
        ):
            raise InputError(
                f"This kernel gives other values than {facts['own_kernel']} did when {path} was "
                "fitted. Pass the same kernel, with the same kernel_params."
            )
        if facts["estimator"] != "fisher":
            fitted = _with_components(fitted, facts, arrays)
        fisher = cls.read(path / "fisher", most_bytes) if facts["has_fisher"] else None
        layout = Layout(**facts["layout"], fill=arrays.get("fill"))
        return cls(settings, fitted, layout, facts["uses"], facts["estimator"], fisher)

    def _facts(self) -> dict[str, Any]:
        projection, report = self.fitted.projection, self.fitted.report
        own, omitted = own_names(projection.kernel), {"kernel_params"}
        if own:
            omitted.add("kernel")
        if not isinstance(self.settings.landmarks, str):
            omitted.add("landmarks")
        return {name: getattr(report, name) for name in _REPORTED} | {
            "settings": self.settings.model_dump(mode="json", exclude=omitted),
            "kernel": to_spec(projection.kernel),
            "own_kernel": " and ".join(own) or None,
            "kernel_offset": projection.kernel.baseline,
            "float32_reach": float(projection.float32_reach),
            "holds_rows": self.fitted.holds_rows,
            "n_features": projection.basis.n_features,
            "dense_blocks": not projection.basis.is_sparse,
            "layout": {name: getattr(self.layout, name) for name in _LAYOUT},
            "uses": self.uses,
            "estimator": self.estimator,
            "has_fisher": self.fisher is not None,
            "notes": list(report.notes),
            "worst_rows": [list(pair) for pair in report.worst_rows.items()],
        }

    def _arrays(self) -> dict[str, Any]:
        projection, landmarks = self.fitted.projection, self.settings.landmarks
        return {
            **self.fitted.training_range._asdict(),
            **_basis_arrays(projection.basis),
            "weights": projection.weights,
            "offset": projection.offset,
            "center": projection.scaling.center,
            "scale": projection.scaling.scale,
            "fill": self.layout.fill,
            "landmarks": None if isinstance(landmarks, str) else landmarks,
            "kernel_sample": _kernel_sample(projection) if own_names(projection.kernel) else None,
        }


def _add_components(model: Model, facts: dict[str, Any], arrays: dict[str, Any]) -> None:
    facts["total_variance"] = model.spectrum.total_variance
    arrays |= {name: getattr(model.spectrum, name) for name in _SPECTRUM}
    if mean_term := model.mean_term:
        arrays |= {"mean_weights": mean_term.weights, "mean_offset": mean_term.offset}
    if inverse := model.inverse:
        facts["inverse_kernel"] = to_spec(inverse.kernel)
        arrays["inverse_basis"] = inverse.basis.array
        arrays |= {"inverse_weights": inverse.weights, "inverse_offset": inverse.offset}


def _upgrade(facts: dict[str, Any], arrays: dict[str, Any]) -> None:
    """Add the facts that versions 1 and 2 left out, or only implied."""
    by_sweeps = facts["method"] == "exact" and facts["details"].get("eigen_solver") != "covariance"
    implied: dict[str, Any] = {"uses": {}, "estimator": None, "has_fisher": False}
    facts |= implied | {"holds_rows": by_sweeps} | facts
    if facts["estimator"] == "fisher" and "eigenvalues" in arrays:
        facts["uses"]["fisher"]["ratios"] = arrays["eigenvalues"].tolist()


def _settings(
    path: Path, facts: dict[str, Any], arrays: dict[str, Any], kernel: Any, kernel_params: Any
) -> Settings:
    given = {"landmarks": arrays["landmarks"]} if "landmarks" in arrays else {}
    if facts["own_kernel"]:
        if not callable(kernel) and not isinstance(kernel, Kernel):
            raise InputError(
                f"{path} was fitted with your own kernel, {facts['own_kernel']}, which a model "
                "cannot hold. Load it in Python, with load(path, kernel=...)."
            )
        given |= {"kernel": kernel, "kernel_params": kernel_params}
    elif kernel is not None:
        raise InputError(f"{path} holds its kernel. Load it without one.")
    return Settings(**facts["settings"] | given)


def _fitted(facts: dict[str, Any], arrays: dict[str, Any], kernel: Kernel) -> Fitted:
    scaling, basis = Scaling(arrays.get("center"), arrays.get("scale")), _basis(arrays, facts)
    return Fitted(
        projection=Projection(
            kernel,
            scaling,
            basis.scaled(scaling) if facts["holds_rows"] else basis,
            arrays["weights"],
            arrays["offset"],
            facts["float32_reach"],
            arrays.get("fill"),
        ),
        holds_rows=facts["holds_rows"],
        training_range=TrainingRange(*(arrays[name] for name in TrainingRange._fields)),
        report=FitReport(
            **{name: facts[name] for name in _REPORTED},
            notes=tuple(facts["notes"]),
            worst_rows=dict(facts["worst_rows"]),
        ),
    )


def _with_components(fitted: Fitted, facts: dict[str, Any], arrays: dict[str, Any]) -> Model:
    values, error, residuals = (arrays[name] for name in _SPECTRUM)
    vectors = fitted.projection.weights * np.sqrt(values) if fitted.holds_rows else None
    spectrum = Spectrum(values, error, residuals, facts["total_variance"], vectors)
    model = Model(**vars(fitted), spectrum=spectrum, inverse=_inverse(facts, arrays))
    return replace(model, mean_term=_mean_term(model, arrays))


def _kernel(facts: dict[str, Any], settings: Settings) -> Kernel:
    kernel = deepcopy(settings.formula)
    if "kernel" in facts:
        kernel = from_spec(facts["kernel"], iter(own_parts(kernel)))
    elif kernel.takes_gamma:  # version 1 held only the resolved gamma
        kernel = kernel.changed(gamma=facts["gamma"])
    return kernel.with_baseline(facts["kernel_offset"])


def _mean_term(model: Model, arrays: dict[str, Any]) -> Projection | None:
    projection, basis = model.projection, model.projection.basis
    if "mean_weights" in arrays:
        return replace(projection, weights=arrays["mean_weights"], offset=arrays["mean_offset"])
    if not model.holds_rows or model.spectrum.total_variance is None:
        return None
    # Version 1 held no mean, but an exact model's rows and total variance give it.
    blocks = (block for span in basis.spans(_BLOCK_ROWS) for _, block in basis.part(span).blocks())
    trace = sum(projection.kernel.diagonal(block).sum() for block in blocks)
    return mean_of_basis(projection, (trace - model.spectrum.total_variance) / len(basis))


def _inverse(facts: dict[str, Any], arrays: dict[str, Any]) -> Projection | None:
    if "inverse_kernel" not in facts:
        return None
    basis, weights, offset = (arrays[f"inverse_{name}"] for name in ("basis", "weights", "offset"))
    return Projection(
        from_spec(facts["inverse_kernel"]), Scaling(), Rows.of(basis), weights, offset
    )


@dataclass(frozen=True)
class _Streamed:
    """Rows as an array that can be sliced."""

    rows: Rows
    shape: tuple[int, int]
    dtype: np.dtype
    chunk_rows: int

    def __getitem__(self, span: slice) -> np.ndarray:
        return self.rows.part(span).read()


def _basis_arrays(basis: Rows) -> dict[str, Any]:
    if not hasattr(basis.array, "nnz"):
        shape = len(basis), basis.n_features
        return {"basis": _Streamed(basis, shape, basis.array.dtype, basis.chunk_rows)}
    matrix = (
        basis.array if hasattr(basis.array, "indptr") else replace(basis, as_dense=False).read()
    )
    return {f"basis_{part}": getattr(matrix, part) for part in _SPARSE_PARTS}


def _basis(arrays: dict[str, Any], facts: dict[str, Any]) -> Rows:
    if "basis" in arrays:
        return Rows.of(arrays["basis"])
    data, indices, indptr = (arrays[f"basis_{part}"] for part in _SPARSE_PARTS)
    matrix = SparseArray(data, indices, indptr, (indptr.shape[0] - 1, facts["n_features"]))
    loaded = all(isinstance(part, np.ndarray) for part in (data, indices))
    rows = Rows.of(matrix[0 : matrix.shape[0]] if loaded else matrix)
    return replace(rows, as_dense=facts["dense_blocks"])


def _kernel_sample(projection: Projection) -> np.ndarray:
    kernel, basis = projection.kernel, projection.basis
    points = basis.scaling(basis.part(slice(0, min(_KERNEL_SAMPLE_ROWS, len(basis)))).read())
    return kernel.tile(points, points)
