"""What a job file may say."""

import re
from typing import Any

from pydantic import Field, create_model, field_validator

from scalekpca.analyses.base import Analysis
from scalekpca.analyses.registry import ANALYSES
from scalekpca.analyses.tuning import Tuning
from scalekpca.errors import SettingError
from scalekpca.io.dataset import Dataset, Input
from scalekpca.io.writers import Format
from scalekpca.kernels.specs import NAMED
from scalekpca.options import Options
from scalekpca.prepare.settings import Settings
from scalekpca.runtime.compute import Compute

_USUAL_RECIPE: dict[str, Any] = {"n_components": 10, "kernel": "rbf", "gamma": "median"}

# Sections that switch something on, even when empty.
OPTIONAL = ("tune", *(kind.name for kind in ANALYSES))


def _with_median(spec: Any) -> Any:
    """A kernel's section, with the job's default gamma in each part that takes one."""
    if isinstance(spec, list):
        return [_with_median(part) for part in spec]
    spec = {"name": spec} if isinstance(spec, str) else spec
    if not isinstance(spec, dict):
        return spec
    parts = {key: _with_median(spec[key]) for key in spec.keys() & {"sum", "product", "similarity"}}
    takes_gamma = getattr(NAMED.get(str(spec.get("name"))), "takes_gamma", False)
    return ({"gamma": "median"} if takes_gamma else {}) | spec | parts


class Output(Options):
    dir: str = Field(description="the path of a folder", min_length=1)
    format: Format | None = Field(default=None, description="'zarr', 'parquet', 'csv' or 'npy'")


_SECTIONS: dict[str, Any] = {
    kind.name: (kind.options | None, Field(default=None, description="a section of settings"))
    for kind in ANALYSES
}
_WithAnalyses: Any = create_model("_WithAnalyses", __base__=Options, **_SECTIONS)


class Job(_WithAnalyses):
    input: Input = Field(description="a section with `path:` or `example:` under it")
    model: Settings = Field(default=Settings(**_USUAL_RECIPE), description="a section of settings")
    compute: Compute = Field(default=Compute(), description="a section of settings")
    output: Output = Field(description="a section with `dir:` under it")
    tune: Tuning | None = Field(default=None, description="a section of settings")
    transform: dict[str, str] = Field(
        default={}, description="a section of names with paths, such as `test: test.csv`"
    )

    @field_validator("transform")
    @classmethod
    def _file_names(cls, inputs: dict[str, str]) -> dict[str, str]:
        taken = {"embedding", "model"}
        for name in inputs:
            if not re.fullmatch(r"\w[\w .-]*", name) or name.lower() in taken:
                problem = (
                    "cannot name a result file. Use a new name, of letters, digits and dashes."
                )
                raise SettingError((name,), problem)
            taken.add(name.lower())
        return inputs

    @field_validator("model", mode="before")
    @classmethod
    def _usual_recipe(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        if isinstance(given.get("kernel"), dict):  # it holds its own gamma
            return (
                _USUAL_RECIPE | {"gamma": None} | given | {"kernel": _with_median(given["kernel"])}
            )
        return _USUAL_RECIPE | given

    @property
    def analyses(self) -> dict[type[Analysis], Options]:
        """Those that are switched on, with their sections."""
        return {kind: options for kind in ANALYSES if (options := getattr(self, kind.name))}

    def completed(self, dataset: Dataset) -> "Job":
        """The job with the defaults that depend on its input filled in."""
        model = self.model
        if "standardize" not in model.model_fields_set:
            as_given = dataset.is_point_cloud or dataset.rows.is_sparse
            as_given = as_given or model.formula.is_precomputed
            model = model.model_copy(update={"standardize": not as_given})
        form = self.output.format or ("parquet" if dataset.is_table or self.analyses else "zarr")
        output = self.output.model_copy(update={"format": form})
        return self.model_copy(update={"model": model, "output": output})
