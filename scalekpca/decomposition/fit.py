"""From rows and settings to a model. The estimator and jobs both come through here."""

import math
from contextlib import nullcontext, suppress
from dataclasses import replace

import numpy as np

from scalekpca.decomposition.covariance import (
    can_use_covariance,
    explain_covariance,
    fit_covariance,
)
from scalekpca.decomposition.exact.fit import fit_exact
from scalekpca.decomposition.exact.planner import Planner
from scalekpca.decomposition.exact.precomputed import prepare_precomputed, stand_in
from scalekpca.decomposition.exact.solving import computed_matrix
from scalekpca.decomposition.inverse import learn_inverse, require_invertible
from scalekpca.decomposition.nystrom.growth import OutOfReach, first_plan, fit_nystrom
from scalekpca.decomposition.route import choose_method
from scalekpca.errors import ConvergenceError, InputError, LimitError
from scalekpca.kernels import RBF, Linear, Precomputed
from scalekpca.kernels.custom import own_names
from scalekpca.kernels.fused import MOST_FEATURES
from scalekpca.model.basis import as_basis
from scalekpca.model.fitted import Model
from scalekpca.model.saving import SavedModel
from scalekpca.operators.factored import factors_pay
from scalekpca.prepare.problem import prepare_problem
from scalekpca.prepare.settings import Settings
from scalekpca.rows.layout import Layout
from scalekpca.rows.source import Rows
from scalekpca.runtime.executor import blas_threads
from scalekpca.runtime.session import Session
from scalekpca.storage.checkpoints import digest
from scalekpca.storage.paths import remove

_DENSE_UP_TO = 400
_LOADED_SHARE = 0.2  # of the memory, for input that would otherwise be read again and again


def fit(rows: Rows, settings: Settings, session: Session, copy: bool = False) -> Model:
    """With `copy`, an exact model keeps its own copy of rows in memory, if there is room."""
    rows = with_block_form(rows, settings)
    choice = choose_method(rows, settings, session)
    notes = choice.notes
    if (settings.n_components or 0) > len(rows):
        notes += (
            f"n_components={settings.n_components} was cut to the number of rows, {len(rows)}.",
        )
    learns_inverse = settings.fit_inverse_transform and settings.formula != Linear()
    if learns_inverse:
        require_invertible(rows, settings, session)
    session.require_readable(rows)

    if choice.method == "exact":
        model = _exact(rows, settings, session, copy)
    else:
        try:
            model = _nystrom(rows, settings, choice.may_go_exact, session)
        except OutOfReach as failure:
            if not choice.may_go_exact:
                raise
            failure.__traceback__ = None  # frees the attempt's arrays
            notes += (f"{failure.reached} The exact method was used instead.",)
            try:
                model = _exact(rows, settings, session, copy)
            except LimitError as refusal:
                raise ConvergenceError(f"{failure} {refusal}") from None
    if session.device and _went_through_features(model):
        notes += (
            f"The fit ran on the processor, not on {session.device.name}: the "
            f"{settings.kernel_name} kernel goes through its features, and needs no tiles.",
        )
    if settings.remove_zero_eig:
        model = model.first(max(1, int((model.eigenvalues > 0).sum())))
    if learns_inverse:
        model = replace(model, inverse=learn_inverse(model, rows, settings, session))
    return replace(model, notes=notes + model.notes + _last_notes(model, settings))


def _went_through_features(model: Model) -> bool:
    never_formed = model.details.get("kernel_storage") == "none"
    return never_formed and model.details["eigen_solver"] != "low_rank"


def _last_notes(model: Model, settings: Settings) -> tuple[str, ...]:
    if not model.eigenvalues.any() and not model.notes:
        other = "gamma" if hasattr(settings.formula, "gamma") else "the kernel"
        return (
            "Every component is zero: the kernel cannot tell these rows apart. Standardize them, "
            f"or change {other}.",
        )
    tol = model.details.get("tol") if settings.n_components or settings.tol != "auto" else 0
    if tol and (beyond := np.flatnonzero(model.residuals > tol * (1 + 1e-9))).size:
        return (
            f"Rounding keeps component {beyond[0] + 1} and later ones from tol={tol:g}, even in "
            f"float64. Their relative residuals reach {model.residuals.max():.1e}.",
        )
    return ()


def explain(rows: Rows, settings: Settings, session: Session) -> dict[str, str]:
    """What `fit` would do, or the error with which it would refuse."""
    rows = with_block_form(rows, settings)
    choice = choose_method(rows, settings, session)
    if choice.method == "exact" and can_use_covariance(rows, settings, session):
        return explain_covariance(rows, settings, session.resources())
    if choice.method == "exact":
        return planner_for(rows, settings, session).explain(settings.tolerance(len(rows)))
    plan = first_plan(rows, settings, session)
    method = f"nystrom, {plan.landmarks:,} landmarks"
    if not settings.fixed_landmarks:
        method += f", or more until the error is within {settings.approx_tol:g}"
        method += "; exact if that is out of reach" * choice.may_go_exact
    return {"Method": method} | plan.explain(session.resources())


def planner_for(rows: Rows, settings: Settings, session: Session) -> Planner:
    count, kernel = settings.first_count(len(rows)), settings.formula
    given = kernel == Precomputed()
    rows = stand_in(rows, settings, session) if given else rows
    solver, resources = settings.eigen_solver, session.resources()
    fusable = isinstance(kernel, RBF) and rows.n_features <= MOST_FEATURES
    traits = given, factors_pay(kernel, rows), bool(settings.max_iter), fusable
    return Planner(rows, count, solver, kernel.positive, session, resources, *traits)


def with_block_form(rows: Rows, settings: Settings) -> Rows:
    """Narrow sparse rows are faster as dense blocks, and standardized ones are dense."""
    return replace(rows, as_dense=settings.standardize or rows.n_features <= _DENSE_UP_TO)


def _exact(rows: Rows, settings: Settings, session: Session, copy: bool) -> Model:
    if can_use_covariance(rows, settings, session):
        return fit_covariance(rows, settings, session)
    if settings.formula != Precomputed():
        rows = session.sendable(rows)
    planner, tol = planner_for(rows, settings, session), settings.tolerance(len(rows))
    rng = np.random.default_rng(settings.random_state)
    if planner.first_plan(tol).storage == "zarr":  # these refuse before anything is read
        session.shared_folder()
    if planner.given:
        problem, matrix = prepare_precomputed(rows, planner.rows, rng, session)
        return fit_exact(problem, matrix, settings, planner, rng)
    wanted, is_ours = copy if rows.in_memory else session.executor.in_process, False
    if wanted and rows.nbytes < _LOADED_SHARE * planner.resources.memory:
        loaded = planner.holding(rows.nbytes)
        if loaded.can_plan():
            rows = rows.holding(rows.array.copy()) if rows.in_memory else session.load(rows)
            planner, is_ours = replace(loaded, rows=rows), True
    basis = rows if is_ours else as_basis(rows, session)
    first = planner.first_plan(tol)
    with blas_threads(1):
        problem = prepare_problem(rows, settings, rng, session)
        session.release_unused()
        matrix = computed_matrix(problem, first, rng, session)
        session.release_unused()
    with nullcontext() if first.wants_blas_threads else blas_threads(1):
        return fit_exact(problem, matrix, settings, planner, rng).on_basis(basis)


def _nystrom(rows: Rows, settings: Settings, may_go_exact: bool, session: Session) -> Model:
    plan = first_plan(rows, settings, session)
    rng = np.random.default_rng(settings.random_state)
    problem = prepare_problem(rows, settings, rng, session)
    if own_names(problem.kernel):
        return fit_nystrom(problem, settings, plan, may_go_exact, rng, session)
    name = digest(
        problem.identity,
        settings.model_dump_json(exclude={"kernel_params"}),
        session.compute.precision,
    )
    kept = problem.checkpoints.folder and problem.checkpoints.folder / f"model-{name}.zarr"
    if kept:
        with suppress(InputError):  # absent, or cut short
            return SavedModel.read(kept, math.inf).model
        remove(kept)
    model = fit_nystrom(problem, settings, plan, may_go_exact, rng, session)
    if kept:
        SavedModel(settings, model, Layout()).write(kept)
    return model
