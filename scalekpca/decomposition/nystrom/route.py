"""The route through landmarks, which may fall back on the exact method."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from scalekpca.decomposition.base import Route
from scalekpca.decomposition.nystrom.growth import OutOfReach, first_plan, fit_nystrom
from scalekpca.errors import ConvergenceError, InputError, LimitError
from scalekpca.kernels.custom import own_names
from scalekpca.model.fitted import Model
from scalekpca.model.saving import SavedModel
from scalekpca.prepare.problem import prepare_problem
from scalekpca.rows.layout import Layout
from scalekpca.storage.checkpoints import digest
from scalekpca.storage.paths import remove


@dataclass(frozen=True)
class NystromRoute(Route):
    fallback: Callable[[], Route] | None = None  # if approx_tol is out of reach

    method = "nystrom"

    def explain(self) -> dict[str, str]:
        plan = first_plan(self.rows, self.settings, self.session)
        method = f"nystrom, {plan.landmarks:,} landmarks"
        if not self.settings.fixed_landmarks:
            method += f", or more until the error is within {self.settings.approx_tol:g}"
            if self.fallback:
                method += "; exact if that is out of reach"
        return {"Method": method} | plan.explain(self.session.resources())

    def run(self, copy: bool) -> Model:
        try:
            return self._fitted_or_resumed()
        except OutOfReach as failure:
            if not self.fallback:
                raise
            failure.__traceback__ = None  # frees the failed fit's arrays
            try:
                model = self.fallback().run(copy)
            except LimitError as refusal:
                raise ConvergenceError(f"{failure} {refusal}") from None
            note = f"{failure.reached} The exact method was used instead."
            return model.reporting(notes=(note, *model.report.notes))

    def _fitted_or_resumed(self) -> Model:
        settings, session = self.settings, self.session
        plan = first_plan(self.rows, settings, session)
        rng = np.random.default_rng(settings.random_state)
        problem = prepare_problem(self.rows, settings, rng, session)
        fit = partial(fit_nystrom, problem, settings, plan, bool(self.fallback), rng, session)
        if own_names(problem.kernel) or not problem.checkpoints.folder:
            return fit()
        recipe = settings.model_dump_json(exclude={"kernel_params"}), session.compute.precision
        kept = problem.checkpoints.folder / f"model-{digest(problem.identity, *recipe)}.zarr"
        with suppress(InputError):  # absent, or cut short
            return SavedModel.read(kept, math.inf).model
        remove(kept)
        SavedModel(settings, model := fit(), Layout()).write(kept)
        return model
