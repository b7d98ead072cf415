"""From rows and settings to a model. The estimator and jobs both come through here."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from scalekpca.data.dataset import Layout
from scalekpca.data.rows import Rows
from scalekpca.errors import ConvergenceError, InputError, LimitError
from scalekpca.methods.choice import choose_method
from scalekpca.methods.exact import fit_exact
from scalekpca.methods.model import Model
from scalekpca.methods.nystrom.growth import OutOfReach, first_plan, fit_nystrom
from scalekpca.methods.problem import Problem, build_kernel, pose
from scalekpca.methods.saved import Saved
from scalekpca.methods.settings import Settings
from scalekpca.runtime.planner import Planner
from scalekpca.runtime.session import Session
from scalekpca.storage.checkpoints import digest
from scalekpca.storage.paths import remove

_DENSE_UP_TO = 400
_LOADED_SHARE = 0.2  # of the memory, for input that would otherwise be read again and again


def fit(rows: Rows, settings: Settings, session: Session, copy: bool = False) -> Model:
    """With `copy`, an exact model keeps its own copy of rows in memory, if there is room."""
    rows = _in_blocks(rows, settings)
    choice = choose_method(len(rows), settings, session.compute)
    notes = choice.notes
    if (settings.n_components or 0) > len(rows):
        notes += (
            f"n_components={settings.n_components} was cut to the number of rows, {len(rows)}.",
        )
    session.reach(rows)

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
    if not model.eigenvalues.any() and not model.notes:
        notes += (
            "Every component is zero: the kernel cannot tell these rows apart. Standardize them, "
            "or change gamma.",
        )
    return replace(model, notes=notes + model.notes)


def explain(rows: Rows, settings: Settings, session: Session) -> dict[str, str]:
    """What `fit` would do, or the error with which it would refuse."""
    rows = _in_blocks(rows, settings)
    choice = choose_method(len(rows), settings, session.compute)
    if choice.method == "exact":
        return planner_for(rows, settings, session).explain(settings.tolerance(len(rows)))
    plan = first_plan(rows, settings, session)
    method = f"nystrom, {plan.landmarks:,} landmarks"
    if not settings.fixed_landmarks:
        method += f", or more until the error is within {settings.approx_tol:g}"
        method += "; exact if that is out of reach" * choice.may_go_exact
    return {"Method": method} | plan.explain(session.resources())


def planner_for(rows: Rows, settings: Settings, session: Session) -> Planner:
    count = min(settings.n_components or len(rows), len(rows))
    positive = build_kernel(settings, gamma=1.0).positive
    return Planner(rows, count, settings.eigen_solver, positive, session, session.resources())


def _in_blocks(rows: Rows, settings: Settings) -> Rows:
    """Narrow sparse rows are faster as dense blocks, and standardized ones are dense."""
    return replace(rows, as_dense=settings.standardize or rows.n_features <= _DENSE_UP_TO)


def _exact(rows: Rows, settings: Settings, session: Session, copy: bool) -> Model:
    planner = planner_for(rows, settings, session)
    # These refuse before anything is read.
    if planner.first_plan(settings.tolerance(len(rows))).storage == "zarr":
        session.shared_folder()
    wanted = copy if rows.in_memory else session.executor.in_process
    if wanted and rows.nbytes < _LOADED_SHARE * planner.resources.memory:
        loaded = planner.holding(rows.nbytes)
        if loaded.can_plan():
            rows = rows.holding(rows.array.copy()) if rows.in_memory else session.load(rows)
            planner = replace(loaded, rows=rows)
    problem, rng = _posed(rows, settings, session)
    return fit_exact(problem, settings, planner, rng)


def _nystrom(rows: Rows, settings: Settings, may_go_exact: bool, session: Session) -> Model:
    plan = first_plan(rows, settings, session)
    problem, rng = _posed(rows, settings, session)
    name = digest(problem.identity, settings.model_dump_json(), session.compute.precision)
    kept = problem.checkpoints.folder and problem.checkpoints.folder / f"model-{name}.zarr"
    if kept:
        with suppress(InputError):  # absent, or cut short
            return Saved.read(kept, math.inf).model
        remove(kept)
    model = fit_nystrom(problem, settings, plan, may_go_exact, rng, session)
    if kept:
        Saved(settings, model, Layout()).write(kept)
    return model


def _posed(rows: Rows, settings: Settings, session: Session) -> tuple[Problem, np.random.Generator]:
    rng = np.random.default_rng(settings.random_state)
    return pose(rows, settings, rng, session), rng
