"""Saving a model with all that it takes to project new rows, and loading it again."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from scalekpca.data.arrays import SparseArray
from scalekpca.data.dataset import Layout
from scalekpca.data.rows import Rows, Scaling
from scalekpca.errors import InputError
from scalekpca.kernels import RBF, Kernel
from scalekpca.methods.extent import Extent
from scalekpca.methods.model import Model
from scalekpca.methods.problem import build_kernel
from scalekpca.methods.settings import Settings
from scalekpca.operators.expansion import Expansion
from scalekpca.storage.model_store import read_model, write_model

_FACTS = ("method", "n_samples", "gamma", "total_variance", "n_passes", "details")
_VECTORS = ("eigenvalues", "eigenvalue_error", "residuals")
_SPARSE_PARTS = ("data", "indices", "indptr")


@dataclass(frozen=True)
class Saved:
    settings: Settings
    model: Model
    layout: Layout

    def write(self, path: Path) -> None:
        settings, model, layout, expansion = (
            self.settings,
            self.model,
            self.layout,
            self.model.expansion,
        )
        own_kernel = callable(settings.kernel)
        given_landmarks = not isinstance(settings.landmarks, str)
        omitted = {"kernel", "kernel_params"} if own_kernel else set()
        omitted |= {"landmarks"} if given_landmarks else set()
        facts = {name: getattr(model, name) for name in _FACTS} | {
            "settings": settings.model_dump(mode="json", exclude=omitted),
            "own_kernel": getattr(settings.kernel, "__name__", "a function")
            if own_kernel
            else None,
            "kernel_offset": getattr(expansion.kernel, "offset", 0.0),
            "float32_reach": float(expansion.float32_reach),
            "n_features": expansion.basis.n_features,
            "dense_blocks": not expansion.basis.is_sparse,
            "layout": {
                name: getattr(layout, name)
                for name in ("columns", "id", "label", "missing", "decimal")
            },
            "notes": list(model.notes),
            "worst_rows": [list(pair) for pair in model.worst_rows.items()],
        }
        arrays = {name: getattr(model, name) for name in _VECTORS} | model.extent._asdict()
        arrays |= _basis_arrays(expansion.basis) | {
            "weights": expansion.weights,
            "offset": expansion.offset,
            "center": expansion.scaling.center,
            "scale": expansion.scaling.scale,
            "fill": layout.fill,
            "landmarks": settings.landmarks if given_landmarks else None,
            "kernel_sample": _kernel_sample(expansion.kernel, expansion.basis)
            if own_kernel
            else None,
        }
        write_model(path, facts, {name: a for name, a in arrays.items() if a is not None})

    @classmethod
    def read(
        cls, path: Path, most_bytes: float, kernel: Any = None, kernel_params: Any = None
    ) -> "Saved":
        facts, arrays = read_model(path, most_bytes)
        given = {"landmarks": arrays["landmarks"]} if "landmarks" in arrays else {}
        if facts["own_kernel"]:
            if not callable(kernel):
                raise InputError(
                    f"{path} was fitted with your own kernel, {facts['own_kernel']}, which a model "
                    "cannot hold. Load it in Python, with load(path, kernel=...)."
                )
            given |= {"kernel": kernel, "kernel_params": kernel_params}
        elif kernel is not None:
            raise InputError(f"{path} holds its kernel. Load it without one.")
        settings = Settings(**facts["settings"] | given)

        formula = build_kernel(settings, facts["gamma"])
        if isinstance(formula, RBF):
            formula = replace(formula, offset=facts["kernel_offset"])
        scaling, exact = (
            Scaling(arrays.get("center"), arrays.get("scale")),
            facts["method"] == "exact",
        )
        basis = _basis(arrays, facts)
        basis = basis.scaled(scaling) if exact else basis  # landmarks are kept scaled
        if facts["own_kernel"] and not np.allclose(
            _kernel_sample(formula, basis), arrays["kernel_sample"], rtol=1e-9, atol=0
        ):
            raise InputError(
                f"This kernel gives other values than {facts['own_kernel']} did when {path} was "
                "fitted. Pass the same kernel, with the same kernel_params."
            )
        weights, fill = arrays["weights"], arrays.get("fill")
        model = Model(
            **{name: facts[name] for name in _FACTS},
            **{name: arrays[name] for name in _VECTORS},
            extent=Extent(*(arrays[name] for name in Extent._fields)),
            expansion=Expansion(
                formula, scaling, basis, weights, arrays["offset"], facts["float32_reach"], fill
            ),
            eigenvectors=weights * np.sqrt(arrays["eigenvalues"]) if exact else None,
            notes=tuple(facts["notes"]),
            worst_rows=dict(facts["worst_rows"]),
        )
        return cls(settings, model, Layout(**facts["layout"], fill=fill))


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


def _kernel_sample(kernel: Kernel, basis: Rows) -> np.ndarray:
    points = basis.scaling(basis.part(slice(0, min(8, len(basis)))).read())
    return kernel.tile(points, points)
