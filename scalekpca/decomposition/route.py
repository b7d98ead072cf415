"""Which route a fit takes: the covariance, the whole kernel matrix, or landmarks."""

from functools import partial

from scalekpca.decomposition.base import Route
from scalekpca.decomposition.covariance import CovarianceRoute, covariance_suits
from scalekpca.decomposition.exact.route import ExactRoute
from scalekpca.decomposition.nystrom.route import NystromRoute
from scalekpca.errors import InputError
from scalekpca.kernels import Kernel
from scalekpca.operators.device import require_device_form
from scalekpca.options import Options
from scalekpca.prepare.problem import with_block_form
from scalekpca.prepare.settings import Settings
from scalekpca.rows.source import Rows
from scalekpca.runtime.session import Session

_EXACT_UP_TO = 100_000  # rows, whose sweeps take seconds on a laptop
_FALLBACK_UP_TO = 1_000_000  # rows, whose sweeps still take only minutes
_OF_NYSTROM = ("n_landmarks", "landmarks", "approx_tol")


def choose_route(rows: Rows, settings: Settings, session: Session) -> Route:
    """The rules are in docs/nystrom.md, under "Which method runs"."""
    rows = with_block_form(rows, settings)
    require_device_can_run(rows, settings, session)
    exact = partial(_exact_route, rows, settings, session)
    if not _wants_nystrom(rows, settings, session):
        return exact()
    _require_nystrom_can_run(settings)
    may_go_exact = settings.method == "auto" and len(rows) <= _FALLBACK_UP_TO
    return NystromRoute(rows, settings, session, exact if may_go_exact else None)


def asks_for_nystrom(settings: Settings) -> bool:
    implied = settings.method == "auto" and _changed(settings, *_OF_NYSTROM)
    return settings.method == "nystrom" or bool(implied)


def unused_settings(route: Route) -> list[str]:
    """A warning for each setting that the user changed to no effect."""
    settings, method = route.settings, route.method
    if method == "exact":
        unused = _changed(settings, *_OF_NYSTROM)
    else:
        unused = _set_for_exact(settings, route.session) + _changed(settings, "max_iter")
    notes = [f"{name} is not used by the {method} method, which ran." for name in unused]
    if isinstance(settings.kernel, Kernel):
        ignored = _changed(settings, "gamma", "degree", "coef0", "kernel_params")
        notes += [f"{name} is not used: the kernel has its own settings." for name in ignored]
    elif settings.kernel_params and isinstance(settings.kernel, str):
        notes.append("kernel_params is only for a function. Set gamma, degree or coef0 itself.")
    return notes


def _exact_route(rows: Rows, settings: Settings, session: Session) -> Route:
    by_covariance = CovarianceRoute(rows, settings, session)
    if covariance_suits(rows, settings, session) and by_covariance.fits:
        return by_covariance
    return ExactRoute(rows, settings, session)


def _wants_nystrom(rows: Rows, settings: Settings, session: Session) -> bool:
    kernel = settings.formula
    if settings.method != "auto":
        return settings.method == "nystrom"
    if not kernel.positive or _set_for_exact(settings, session):
        return False
    is_cheap = kernel.is_linear or covariance_suits(rows, settings, session)  # linear in the rows
    is_large = len(rows) > _EXACT_UP_TO and settings.n_components is not None
    return asks_for_nystrom(settings) or (is_large and not is_cheap)


def _set_for_exact(settings: Settings, session: Session) -> list[str]:
    return _changed(settings, "eigen_solver", "tol") + _changed(session.compute, "kernel_storage")


def _require_nystrom_can_run(settings: Settings) -> None:
    if settings.formula.is_precomputed:
        raise InputError(
            "Nyström saves nothing once the kernel is computed. Set method to 'exact'."
        )
    if not settings.formula.positive:
        raise InputError(
            f"Nyström needs a positive semi-definite kernel, and this {settings.kernel_name} "
            "kernel can be indefinite: the result could be far off. Set method to 'exact'."
        )
    if settings.n_components is None and not settings.fixed_landmarks:
        raise InputError("Nyström cannot keep every component. Set n_components, such as 10.")


def require_device_can_run(rows: Rows, settings: Settings, session: Session) -> None:
    if not (device := session.device):
        return
    require_device_form(settings.formula, hasattr(rows.array, "nnz"), device)
    storage = session.compute.kernel_storage
    if storage == "zarr" or (storage == "memory" and not session.executor.in_process):
        where = "in Zarr" if storage == "zarr" else "on a cluster's cards"
        raise InputError(
            f"With device={device.name!r}, tiles cannot be kept {where}. Set kernel_storage to "
            "'auto', or device to 'cpu'."
        )


def _changed(options: Options, *names: str) -> list[str]:
    defaults = type(options).model_fields
    return [name for name in names if not _same(getattr(options, name), defaults[name].default)]


def _same(value: object, default: object) -> bool:
    return not hasattr(value, "shape") and value == default
