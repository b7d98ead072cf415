"""What the estimators share: how they run, check new rows, warn and save."""

import sys
import warnings
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from scalekpca.errors import InputError, ScaleKPCAWarning, SettingError
from scalekpca.estimators.inputs import (
    as_rows,
    by_name,
    column_names,
    described,
    has_labels,
    settled,
)
from scalekpca.estimators.lazy import UNORDERED, is_lazy, lazy_values, shuffles
from scalekpca.io.containers import part_of
from scalekpca.io.table.cells import gap_numbers
from scalekpca.kernels import Kernel
from scalekpca.model.fitted import Model
from scalekpca.model.saving import SavedModel
from scalekpca.operators.projection import Projection
from scalekpca.prepare.training_range import changed_constants
from scalekpca.rows.names import listed
from scalekpca.rows.source import Rows
from scalekpca.runtime.compute import Compute
from scalekpca.runtime.session import Session, open_session
from scalekpca.storage.model_store import is_only_a_model
from scalekpca.storage.paths import as_path
from scalekpca.storage.results import staged

_COMPUTE = "compute__"
_LIBRARIES = ("scalekpca.", "sklearn.")
_SLIGHT_CHANGE = 0.01  # of a constant column, which is not worth a warning on every call


class Estimator(BaseEstimator):
    compute: Compute | None

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Write the fitted model as a Zarr group, for `scalekpca.load` and `scalekpca transform`.

        The group holds no pickle, and needs neither the input nor the work folder. `compute` and
        the code of your own kernel are not saved.

        Parameters
        ----------
        path : str or path-like
            The folder or URL to write.
        overwrite : bool, default=False
            Whether to replace a model that is already at `path`.

        Examples
        --------
        >>> from tempfile import TemporaryDirectory
        >>> from scalekpca import KernelPCA
        >>> with TemporaryDirectory() as folder:
        ...     KernelPCA(1).fit([[0, 1], [1, 3], [2, 4]]).save(f"{folder}/model.zarr")
        """
        check_is_fitted(self)
        path = as_path(path)
        ours = {path.name} if is_only_a_model(path) else set()
        if ours and not overwrite:
            raise InputError(f"{path} already holds a model. Pass overwrite=True to replace it.")
        with staged(path.parent, ours, overwrite) as staging:
            self._saved.write(staging.claim(path.name))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the parameters of this estimator, as in scikit-learn.

        Parameters
        ----------
        deep : bool, default=True
            Whether to add the parameters of nested estimators, and the fields of a `Compute` as
            `compute__<field>`.

        Returns
        -------
        params : dict
            The values of the parameters, by name.

        Examples
        --------
        >>> from scalekpca import Compute, KernelPCA
        >>> KernelPCA(compute=Compute(n_workers=2)).get_params()["compute__n_workers"]
        2
        """
        params = super().get_params(deep)
        if deep and isinstance(compute := params.get("compute"), Compute):
            params |= {_COMPUTE + name: value for name, value in compute}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set the parameters of this estimator, as in scikit-learn.

        Parameters
        ----------
        **params : dict
            The new values, by name. A `compute__<field>` gives this estimator a new `Compute`, and
            leaves the old one unchanged.

        Returns
        -------
        self : object
            The estimator.

        Examples
        --------
        >>> from scalekpca import KernelPCA
        >>> KernelPCA().set_params(kernel="rbf", compute__n_workers=2).compute.n_workers
        2
        """
        names = [name for name in params if name.startswith(_COMPUTE) and hasattr(self, "compute")]
        fields = {name.removeprefix(_COMPUTE): params.pop(name) for name in names}
        super().set_params(**params)
        if fields:
            current = dict(checked_compute(self.compute))
            if current | fields != current:
                self.compute = Compute(**current | fields)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def _model(self) -> Model:
        return self._saved.model

    def _adopt(self, saved: SavedModel, by_name: bool) -> None:
        """With `by_name`, a frame's columns are picked by name, and need not come in order."""
        self._saved, self._by_name = saved, by_name
        self.__dict__.pop("feature_names_in_", None)
        if saved.layout.has_names and saved.layout.columns:
            self.feature_names_in_ = np.array(saved.layout.columns, dtype=object)
        self.n_features_in_ = saved.fitted.projection.n_features

    def _as_rows(self, X: Any) -> Rows:
        return as_rows(X, self._room())

    def _training(self, X: Any, y: Any, session: Session) -> tuple[Rows, Any]:
        """The rows and labels to fit, once any frames among the settings have X's columns."""
        kernel, wanted = self.kernel, column_names(X)
        for points in (self.landmarks, *(kernel.walk() if isinstance(kernel, Kernel) else ())):
            if wanted and (given := column_names(points)) and given != wanted:
                raise InputError(
                    f"The landmarks or anchors have the columns {listed(given)}, but X has "
                    f"{listed(wanted)}. Give the same, in the same order."
                )
        if is_precomputed(kernel):  # too large to keep a copy
            return self._as_rows(X), y
        return settled(X, y, self._room(), session)

    def _new_rows(self, X: Any) -> Rows:
        """For results that are as lazy as X is."""
        warn([UNORDERED] if shuffles(X) else [])
        return self._checked(self._as_rows(self._matched(X)))

    def _settled_rows(self, X: Any, y: Any, session: Session) -> tuple[Rows, Any]:
        """New rows and their labels, for results that are computed at once."""
        rows, labels = settled(self._matched(X), y, self._room(), session)
        return self._checked(rows), labels

    def _matched(self, X: Any) -> Any:
        """X with the model's columns."""
        check_is_fitted(self)
        layout, given, notes = self._saved.layout, column_names(X), list[str]()
        if self._by_name and layout.key:
            X = part_of(X, layout.key)
        if self._by_name and layout.columns and layout.has_names and has_labels(X):
            X, notes = by_name(X, layout, self._room())
        elif not self._by_name and (layout.columns or given):
            stand_in = described(X, self.n_features_in_)
            validate_data(self, stand_in, reset=False, skip_check_array=True)
        warn(notes)
        return X

    def _checked(self, rows: Rows) -> Rows:
        self._saved.fitted.require_same_features(rows, type(self).__name__)
        if isinstance(rows.array, np.ndarray) and self._saved.estimator != "monitor":
            scaling, names = self._saved.fitted.projection.scaling, self._saved.layout.columns
            warn(changed_constants(scaling, rows.array, names, "X", _SLIGHT_CHANGE))
        return rows

    def _with_gaps(self, projection: Projection, skips: bool = True) -> Projection:
        """With a job's rules for missing cells. `skips` is for results that can be NaN."""
        layout = self._saved.layout
        codes, skips = gap_numbers(layout.missing_values or []), skips and layout.missing == "drop"
        if not (codes.size or skips):
            return projection  # the same object, which keeps its prepared basis
        return replace(projection, gap_codes=codes if codes.size else None, skips_gaps=skips)

    def _evaluate(self, projection: Projection, X: Any, skips_gaps: bool = True) -> Any:
        return self._values(self._with_gaps(projection, skips_gaps), self._new_rows(X), is_lazy(X))

    def _values(self, projection: Projection, rows: Rows, lazily: bool, dtype: Any = float) -> Any:
        with self._session(lazily) as session:
            if lazily:
                return lazy_values(projection, rows, session).astype(dtype)
            session.require_readable(projection.basis)
            return projection.collect(rows, session, dtype)

    def _compute(self) -> Compute:
        return checked_compute(self.compute)

    def _room(self) -> float:
        """The memory that a copy of some rows may take."""
        return self._compute().limit_bytes / 8

    def _session(self, lazily: bool = False) -> AbstractContextManager[Session]:
        compute = self._compute()
        if lazily:  # it runs wherever it is computed, so no cluster is started for it
            return open_session(compute, planning_only=True)
        return open_session(compute)


def is_precomputed(kernel: Any) -> bool:
    """Of a `kernel` parameter that has not been checked yet."""
    return kernel == "precomputed" or getattr(kernel, "is_precomputed", False)


def checked_compute(compute: Any) -> Compute:
    if not isinstance(compute, Compute | None):
        raise SettingError(("compute",), f"must be a scalekpca.Compute, not {compute!r}.")
    return compute or Compute()


def seed(random_state: Any) -> Any:
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return check_random_state(random_state).randint(2**31)
    return random_state


def warn(notes: Iterable[str]) -> None:
    """At the first frame outside this package and scikit-learn."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_LIBRARIES):
        level, frame = level + 1, frame.f_back
    for note in notes:
        warnings.warn(note, ScaleKPCAWarning, stacklevel=level)
