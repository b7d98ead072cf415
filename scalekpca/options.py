"""Validated groups of settings, with the same plain errors in Python and in job files."""

from collections.abc import Iterator
from typing import Any, Self, get_args

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from scalekpca.errors import SettingError, suggestion
from scalekpca.redacting import keep_secret, redacted


class Options(BaseModel):
    """Immutable settings. Each field's description completes the sentence "It must be ..."."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, strict=True, allow_inf_nan=False, arbitrary_types_allowed=True
    )

    def __init__(self, /, **values: Any) -> None:
        plain = {k: v.item() if isinstance(v, np.generic) else v for k, v in values.items()}
        try:
            super().__init__(**plain)
        except ValidationError as failure:
            # A misspelt key also leaves its field missing; the misspelling is the cause.
            first = min(failure.errors(), key=lambda error: error["type"] == "missing")
            raise self._explain(first) from None

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        return self  # immutable, and may hold a Dask client, which cannot be copied

    @classmethod
    def _explain(cls, error: Any) -> SettingError:
        path = tuple(map(str, error["loc"][:1]))
        cause = error.get("ctx", {}).get("error")
        if isinstance(cause, SettingError):
            return SettingError(path + cause.path, cause.problem)
        field = cls.model_fields.get(path[0])
        if field is None:
            hint = suggestion(path[0], cls.model_fields)
            names = f" The settings here are {', '.join(cls.model_fields) or 'none'}."
            return SettingError(path, f"is not a setting.{hint or names}")
        if error["type"] == "missing":
            return SettingError(path, f"is missing. It must be {field.description}.")
        keep_secret(given := error["input"])
        if isinstance(given, dict):  # a cluster's arguments may hold secrets
            return SettingError(path, f"must be {field.description}.")
        hint = suggestion(given, _choices(field.annotation)) if isinstance(given, str) else ""
        return SettingError(
            path, f"must be {field.description}, not {redacted(repr(given)):.80}.{hint}"
        )


def _choices(annotation: Any) -> Iterator[str]:
    for part in get_args(annotation):
        if isinstance(part, str):
            yield part
        else:
            yield from _choices(part)
