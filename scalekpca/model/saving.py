"""Saving a model with all that it takes to project new rows, and loading it again."""

from copy import deepcopy
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from scalekpca.errors import InputError
from scalekpca.kernels import Kernel
from scalekpca.kernels.base import WithGamma
from scalekpca.kernels.custom import own_names, own_parts
from scalekpca.kernels.distance import OfDistance
from scalekpca.kernels.specs import from_spec, to_spec
from scalekpca.model.fitted import Model, mean_of_basis
from scalekpca.operators.projection import Projection
from scalekpca.prepare.settings import Settings
from scalekpca.prepare.training_range import TrainingRange
from scalekpca.rows.arrays import SparseArray
from scalekpca.rows.layout import Layout
from scalekpca.rows.source import Rows, Scaling
from scalekpca.storage.model_store import read_model, write_model

_FACTS = ("method", "n_samples", "gamma", "total_variance", "n_passes", "details")
_VECTORS = ("eigenvalues", "eigenvalue_error", "residuals")
_SPARSE_PARTS = ("data", "indices", "indptr")
_LAYOUT = [field.name for field in fields(Layout) if field.name != "fill"]


@dataclass(frozen=True)
class SavedModel:
    settings: Settings
    model: Model
    layout: Layout
    uses: dict[str, dict[str, Any]] = field(default_factory=dict)  # plain data, by job section
    estimator: str | None = None  # the use that `load` gives, if not the kernel PCA itself
    fisher: "SavedModel | None" = None  # a job's classifier, which is a model of its own

    def write(self, path: Path) -> None:
        settings, model, projection = self.settings, self.model, self.model.projection
        own, given_landmarks = own_names(projection.kernel), not isinstance(settings.landmarks, str)
        omitted = {"kernel_params", *["kernel"] * bool(own), *["landmarks"] * given_landmarks}
        facts = {name: getattr(model, name) for name in _FACTS} | {
            "settings": settings.model_dump(mode="json", exclude=omitted),
            "kernel": to_spec(projection.kernel),
            "own_kernel": " and ".join(own) or None,
            "kernel_offset": projection.kernel.offset
            if isinstance(projection.kernel, OfDistance)
            else 0.0,
            "float32_reach": float(projection.float32_reach),
            "n_features": projection.basis.n_features,
            "dense_blocks": not projection.basis.is_sparse,
            "layout": {name: getattr(self.layout, name) for name in _LAYOUT},
            "uses": self.uses,
            "estimator": self.estimator,
            "has_fisher": self.fisher is not None,
            "notes": list(model.notes),
            "worst_rows": [list(pair) for pair in model.worst_rows.items()],
        }
        arrays = {name: getattr(model, name) for name in _VECTORS} | model.training_range._asdict()
        arrays |= _basis_arrays(projection.basis) | {
            "weights": projection.weights,
            "offset": projection.offset,
            "center": projection.scaling.center,
            "scale": projection.scaling.scale,
            "fill": self.layout.fill,
            "landmarks": settings.landmarks if given_landmarks else None,
            "kernel_sample": _kernel_sample(projection) if own else None,
        }
        if model.mean_term:
            arrays |= {
                "mean_weights": model.mean_term.weights,
                "mean_offset": model.mean_term.offset,
            }
        if inverse := model.inverse:
            facts["inverse_kernel"] = to_spec(inverse.kernel)
            arrays["inverse_basis"] = inverse.basis.array
            arrays |= {"inverse_weights": inverse.weights, "inverse_offset": inverse.offset}
        write_model(path, facts, {name: a for name, a in arrays.items() if a is not None})
        if self.fisher:
            self.fisher.write(path / "fisher")

    @classmethod
    def read(
        cls, path: Path, most_bytes: float, kernel: Any = None, kernel_params: Any = None
    ) -> "SavedModel":
        facts, arrays = read_model(path, most_bytes)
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
        settings = Settings(**facts["settings"] | given)

        scaling, fill = Scaling(arrays.get("center"), arrays.get("scale")), arrays.get("fill")
        parts = arrays["weights"], arrays["offset"], facts["float32_reach"], fill
        projection = Projection(_kernel(facts, settings), scaling, _basis(arrays, facts), *parts)
        model = Model(
            **{name: facts[name] for name in _FACTS},
            **{name: arrays[name] for name in _VECTORS},
            training_range=TrainingRange(*(arrays[name] for name in TrainingRange._fields)),
            projection=projection,
            eigenvectors=None,
            notes=tuple(facts["notes"]),
            worst_rows=dict(facts["worst_rows"]),
            inverse=_inverse(facts, arrays),
        )
        if model.holds_rows:  # as they were given. Other bases are kept scaled.
            projection = replace(projection, basis=projection.basis.scaled(scaling))
            vectors = projection.weights * np.sqrt(model.eigenvalues)
            model = replace(model, projection=projection, eigenvectors=vectors)
        if facts["own_kernel"] and not np.allclose(
            _kernel_sample(projection), arrays["kernel_sample"], rtol=1e-9, atol=0
        ):
            raise InputError(
                f"This kernel gives other values than {facts['own_kernel']} did when {path} was "
                "fitted. Pass the same kernel, with the same kernel_params."
            )
        model = replace(model, mean_term=_center(model, arrays))
        fisher = cls.read(path / "fisher", most_bytes) if facts.get("has_fisher") else None
        layout, uses = Layout(**facts["layout"], fill=fill), facts.get("uses", {})
        return cls(settings, model, layout, uses, facts.get("estimator"), fisher)


def _kernel(facts: dict[str, Any], settings: Settings) -> Kernel:
    kernel = deepcopy(settings.formula)
    if "kernel" in facts:
        kernel = from_spec(facts["kernel"], iter(own_parts(kernel)))
    elif isinstance(kernel, WithGamma):  # version 1 held only the resolved gamma
        kernel = replace(kernel, gamma=facts["gamma"])
    offset = facts["kernel_offset"]
    return kernel.changed(offset=offset) if isinstance(kernel, OfDistance) else kernel


def _center(model: Model, arrays: dict[str, Any]) -> Projection | None:
    projection, basis = model.projection, model.projection.basis
    if "mean_weights" in arrays:
        return replace(projection, weights=arrays["mean_weights"], offset=arrays["mean_offset"])
    if not model.holds_rows or model.total_variance is None:
        return None
    # Version 1 held no mean, but an exact model's rows and total variance give it.
    blocks = (block for span in basis.spans(8192) for _, block in basis.part(span).blocks())
    trace = sum(projection.kernel.diagonal(block).sum() for block in blocks)
    return mean_of_basis(projection, (trace - model.total_variance) / len(basis))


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
    points = basis.scaling(basis.part(slice(0, min(8, len(basis)))).read())
    return kernel.tile(points, points)
