"""Which method a fit uses."""

from typing import NamedTuple

from scalekpca.decomposition.covariance import covariance_suits
from scalekpca.errors import InputError
from scalekpca.kernels import Kernel, Linear, Precomputed
from scalekpca.operators.device import require_device_form
from scalekpca.options import Options
from scalekpca.prepare.settings import Settings
from scalekpca.rows.source import Rows
from scalekpca.runtime.session import Session

_EXACT_UP_TO = 100_000
_FALLBACK_UP_TO = 1_000_000
_OF_NYSTROM = ("n_landmarks", "landmarks", "approx_tol")


class Choice(NamedTuple):
    method: str
    may_go_exact: bool  # if Nyström cannot reach approx_tol
    notes: tuple[str, ...]


def asks_for_nystrom(settings: Settings) -> bool:
    implied = settings.method == "auto" and _changed(settings, *_OF_NYSTROM)
    return settings.method == "nystrom" or bool(implied)


def choose_method(rows: Rows, settings: Settings, session: Session) -> Choice:
    n_rows, compute = len(rows), session.compute
    for_exact = _changed(settings, "eigen_solver", "tol") + _changed(compute, "kernel_storage")
    for_nystrom = _changed(settings, *_OF_NYSTROM)
    kernel = settings.formula
    positive = kernel.positive
    require_device_can_run(rows, settings, session)

    method = settings.method
    if method == "auto":
        large = n_rows > _EXACT_UP_TO and kernel != Linear() and settings.n_components
        large = large and not covariance_suits(rows, settings, session)
        method = "nystrom" if positive and not for_exact and (for_nystrom or large) else "exact"
    if method == "nystrom" and kernel == Precomputed():
        raise InputError(
            "Nyström saves nothing once the kernel is computed. Set method to 'exact'."
        )
    if method == "nystrom" and not positive:
        raise InputError(
            f"Nyström needs a positive semi-definite kernel, and this {settings.kernel_name} "
            "kernel can be indefinite: the result could be far off. Set method to 'exact'."
        )
    if method == "nystrom" and settings.n_components is None and not settings.fixed_landmarks:
        raise InputError("Nyström cannot keep every component. Set n_components, such as 10.")

    unused = for_nystrom if method == "exact" else for_exact + _changed(settings, "max_iter")
    notes = [f"{name} is not used by the {method} method, which ran." for name in unused]
    if isinstance(settings.kernel, Kernel):
        ignored = _changed(settings, "gamma", "degree", "coef0", "kernel_params")
        notes += [f"{name} is not used: the kernel has its own settings." for name in ignored]
    elif settings.kernel_params and isinstance(settings.kernel, str):
        notes.append("kernel_params is only for a function. Set gamma, degree or coef0 itself.")
    may_go_exact = settings.method == "auto" and n_rows <= _FALLBACK_UP_TO
    return Choice(method, may_go_exact, tuple(notes))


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
