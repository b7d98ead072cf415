"""Everything scalekpca raises or warns about on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches

from scalekpca.redacting import redacted


class ScaleKPCAError(Exception):
    """A failure whose message names the cause and the remedy."""

    def __str__(self) -> str:
        return redacted(super().__str__())


class InputError(ScaleKPCAError, ValueError):
    """The data or a setting is wrong."""


class SettingError(InputError):
    """One setting is wrong. `path` leads to it, so that a job can name its line."""

    def __init__(self, path: tuple[str, ...], problem: str) -> None:
        super().__init__(path, problem)
        self.path, self.problem = path, problem

    def __str__(self) -> str:
        return redacted(f"{'.'.join(self.path)} {self.problem}".lstrip())


class LimitError(InputError):
    """The work would not fit in the memory or disk allowed."""


class ConvergenceError(ScaleKPCAError, RuntimeError):
    """The accuracy asked for was not reached."""


class ClusterError(ScaleKPCAError, RuntimeError):
    """The Dask cluster failed in a way that could not be worked around."""


class DeviceError(ScaleKPCAError, RuntimeError):
    """The GPU ran out of memory, or gave wrong numbers."""


class ScaleKPCAWarning(UserWarning):
    """The result is right, but probably not what was wanted."""


def suggestion(wrong: object, valid: Iterable[str]) -> str:
    """' Did you mean ...?' with the nearest valid name, or nothing if none is near."""
    by_lower_case = {name.lower(): name for name in valid}
    nearest = get_close_matches(str(wrong).lower(), by_lower_case, n=1, cutoff=0.55)
    return f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""
