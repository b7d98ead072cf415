"""From rows and settings to a model. The estimator and jobs both come through here."""

from dataclasses import replace

import numpy as np

from scalekpca.data.rows import Rows
from scalekpca.methods.exact import fit_exact
from scalekpca.methods.model import Model
from scalekpca.methods.problem import build_kernel, pose
from scalekpca.methods.settings import Settings
from scalekpca.runtime.planner import Planner
from scalekpca.runtime.session import Session

_LOADED_SHARE = 0.2  # of the memory, for input that would otherwise be read again and again


def planner_for(rows: Rows, settings: Settings, session: Session) -> Planner:
    count = min(settings.n_components or len(rows), len(rows))
    positive = build_kernel(settings, gamma=1.0).positive
    return Planner(rows, count, settings.eigen_solver, positive, session, session.resources())


def fit(rows: Rows, settings: Settings, session: Session, copy: bool = False) -> Model:
    """With `copy`, the model keeps its own copy of rows in memory, if there is room for one."""
    planner = planner_for(rows, settings, session)
    planner.first_plan(settings.tolerance(len(rows)))  # refuses before anything is read
    if path := rows.path:
        session.executor.require_visible(path)
    wanted = copy if rows.in_memory else session.executor.in_process
    if wanted and rows.nbytes < _LOADED_SHARE * planner.resources.memory:
        loaded = planner.holding(rows.nbytes)
        if loaded.can_plan():
            rows = rows.holding(rows.array.copy()) if rows.in_memory else session.load(rows)
            planner = replace(loaded, rows=rows)

    rng = np.random.default_rng(settings.random_state)
    problem = pose(rows, settings, rng, session)
    if (settings.n_components or 0) > len(rows):
        cut = f"n_components={settings.n_components} was cut to the number of rows, {len(rows)}."
        problem = replace(problem, notes=(*problem.notes, cut))
    return fit_exact(problem, settings, planner, rng)
