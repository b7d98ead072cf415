"""From rows and settings to a model. The estimator and jobs both come through here."""

from dataclasses import replace

import numpy as np

from scalekpca.decomposition.inverse import learn_inverse, require_invertible
from scalekpca.decomposition.route import choose_route, unused_settings
from scalekpca.model.fitted import Model
from scalekpca.prepare.settings import Settings
from scalekpca.rows.source import Rows
from scalekpca.runtime.session import Session


def fit(rows: Rows, settings: Settings, session: Session, copy: bool = False) -> Model:
    """With `copy`, an exact model keeps its own copy of rows in memory, if there is room."""
    route = choose_route(rows, settings, session)
    rows, notes = route.rows, list[str]()
    if (settings.n_components or 0) > len(rows):
        notes.append(
            f"n_components={settings.n_components} was cut to the number of rows, {len(rows)}."
        )
    learns_inverse = settings.fit_inverse_transform and not settings.formula.is_linear
    if learns_inverse:
        require_invertible(rows, settings, session)
    session.require_readable(rows)

    model = route.run(copy)

    if model.report.method == route.method:  # after a fallback, both methods' settings were used
        notes = unused_settings(route) + notes
    if session.device and _went_through_features(model):
        notes.append(
            f"The fit ran on the processor, not on {session.device.name}: the "
            f"{settings.kernel_name} kernel goes through its features, and needs no tiles."
        )
    if settings.remove_zero_eig:
        model = model.first(max(1, int((model.spectrum.eigenvalues > 0).sum())))
    if learns_inverse:
        model = replace(model, inverse=learn_inverse(model, rows, settings, session))
    return model.reporting(notes=(*notes, *model.report.notes, *_last_notes(model, settings)))


def _went_through_features(model: Model) -> bool:
    never_formed = model.report.details.get("kernel_storage") == "none"
    return never_formed and model.report.details["eigen_solver"] != "low_rank"


def _last_notes(model: Model, settings: Settings) -> tuple[str, ...]:
    if not model.spectrum.eigenvalues.any() and not model.report.notes:
        other = "gamma" if settings.formula.takes_gamma else "the kernel"
        return (
            "Every component is zero: the kernel cannot tell these rows apart. Standardize them, "
            f"or change {other}.",
        )
    tol = model.report.details.get("tol") if settings.n_components or settings.tol != "auto" else 0
    if tol and (beyond := np.flatnonzero(model.spectrum.residuals > tol * (1 + 1e-9))).size:
        return (
            f"Rounding keeps component {beyond[0] + 1} and later ones from tol={tol:g}, even in "
            f"float64. Their relative residuals reach {model.spectrum.residuals.max():.1e}.",
        )
    return ()
