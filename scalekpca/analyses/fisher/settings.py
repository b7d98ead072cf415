"""The parameters of KernelFisher, and of a job's `fisher` section."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from scalekpca.prepare.settings import AnyKernel, Gamma, KernelSettings, Settings

OWN = ("n_components", "n_kpca_components", "alpha", "priors")


class FisherSettings(KernelSettings):
    kernel: AnyKernel = Field(default="rbf", description="a kernel")
    gamma: Gamma = Field(default="median", description="a number, or 'median' or 'scale'")
    n_components: PositiveInt | None = Field(default=None, description="a whole number, at least 1")
    n_kpca_components: PositiveInt | Annotated[float, Field(gt=0, lt=1)] | None = Field(
        default=None, description="a whole number, at least 1, or a share between 0 and 1"
    )
    alpha: NonNegativeFloat | Literal["auto"] = Field(
        default="auto", description="'auto' or a number, at least 0"
    )
    priors: Literal["observed", "uniform"] = Field(
        default="observed", description="'observed' or 'uniform'"
    )

    @property
    def for_kpca(self) -> Settings:
        shared: dict[str, Any] = {name: getattr(self, name) for name in KernelSettings.model_fields}
        if not isinstance(self.kernel, str) and self.gamma == "median":
            shared["gamma"] = None  # the default, of no use to a kernel with its own settings
        return Settings(n_components=self.n_kpca_components, **shared)
