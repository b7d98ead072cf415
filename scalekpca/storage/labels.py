"""The name and version in the attributes of each Zarr store that we write."""

import json
import math
from pathlib import Path
from typing import Any

from scalekpca.errors import InputError

KERNEL_FORMAT, MODEL_FORMAT = "scalekpca-kernel", "scalekpca-model"


def read_label(path: Path, form: str, newest: float = math.inf) -> dict[str, Any] | None:
    """The store's attributes, or None if it is not of this format."""
    try:
        attributes = json.loads((path / "zarr.json").read_bytes())["attributes"]
        if attributes["format"] != form:
            return None
        known = attributes["version"] <= newest
    except (OSError, ValueError, KeyError, TypeError):
        return None
    if not known:
        raise InputError(
            f"{path} has format version {attributes['version']}, from a newer scalekpca. Upgrade "
            "to open it."
        )
    return attributes
