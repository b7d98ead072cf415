"""The route through the whole kernel matrix."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from scalekpca.decomposition.base import Route
from scalekpca.decomposition.exact.fit import ExactFit
from scalekpca.decomposition.exact.planner import Planner
from scalekpca.decomposition.exact.precomputed import prepare_precomputed, stand_in
from scalekpca.decomposition.exact.solving import computed_matrix
from scalekpca.model.basis import as_basis
from scalekpca.model.fitted import Model
from scalekpca.operators.factored import factors_pay
from scalekpca.prepare.problem import prepare_problem
from scalekpca.prepare.settings import Settings
from scalekpca.rows.source import Rows
from scalekpca.runtime.executor import blas_threads
from scalekpca.runtime.rates import FLOAT64_BYTES
from scalekpca.runtime.session import Session

_LOADED_FRACTION = 0.2  # of the memory, for input that would otherwise be read again and again


class ExactRoute(Route):
    method = "exact"

    @property
    def model_bytes(self) -> int:
        rows = 0 if self.settings.formula.is_precomputed else self.rows.nbytes
        return rows + FLOAT64_BYTES * self.n_components * len(self.rows)

    def explain(self) -> dict[str, str]:
        return planner_for(self.rows, self.settings, self.session).explain(self._tol)

    def run(self, copy: bool) -> Model:
        settings, session = self.settings, self.session
        rows = self.rows if settings.formula.is_precomputed else session.sendable(self.rows)
        planner = planner_for(rows, settings, session)
        rng = np.random.default_rng(settings.random_state)
        if planner.first_plan(self._tol).storage == "zarr":  # these refuse before anything is read
            session.shared_folder()
        if settings.formula.is_precomputed:
            problem, matrix = prepare_precomputed(rows, planner.rows, rng, session)
            return ExactFit(problem, matrix, settings, rng).model(planner)

        if loaded := self._with_own_rows(planner, copy):
            planner, basis = loaded, loaded.rows
        else:
            basis = as_basis(rows, session)
        first = planner.first_plan(self._tol)
        with blas_threads(1):
            problem = prepare_problem(planner.rows, settings, rng, session)
            session.release_unused()
            matrix = computed_matrix(problem, first, rng, session)
            session.release_unused()
        with nullcontext() if first.wants_blas_threads else blas_threads(1):
            return ExactFit(problem, matrix, settings, rng).model(planner).on_basis(basis)

    @property
    def _tol(self) -> float:
        return self.settings.tolerance(len(self.rows))

    def _with_own_rows(self, planner: Planner, copy: bool) -> Planner | None:
        """The planner for a copy of the rows in memory, if one is wanted and has room."""
        rows = planner.rows
        wanted = copy if rows.in_memory else self.session.executor.in_process
        if not wanted or rows.nbytes >= _LOADED_FRACTION * planner.resources.memory:
            return None
        if not (planner := planner.holding(rows.nbytes)).can_plan():
            return None
        own = rows.holding(rows.array.copy()) if rows.in_memory else self.session.load(rows)
        return replace(planner, rows=own)


def planner_for(rows: Rows, settings: Settings, session: Session) -> Planner:
    kernel = settings.formula
    rows = stand_in(rows, settings, session) if kernel.is_precomputed else rows
    return Planner(
        rows,
        count=settings.first_count(len(rows)),
        solver=settings.eigen_solver,
        warm=kernel.positive,
        session=session,
        resources=session.resources(),
        given=kernel.is_precomputed,
        factored=factors_pay(kernel, rows),
        counted=bool(settings.max_iter),
        fusable=kernel.can_fuse(rows.n_features),
    )
