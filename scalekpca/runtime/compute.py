"""How the work runs."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal

from dask.system import CPU_COUNT
from dask.utils import parse_bytes
from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt

from scalekpca.options import Options
from scalekpca.redacting import keep_secret
from scalekpca.runtime.memory import machine_memory


def _a_size(size: float | str) -> float | str:
    if not any(map(str.isdigit, str(size))) or not 0 < parse_bytes(size) < math.inf:
        raise ValueError
    return size


def _a_scheduler(scheduler: Any) -> Any:
    if isinstance(scheduler, str | Path) and str(scheduler).endswith(".json"):
        return str(scheduler)
    is_address = isinstance(scheduler, str) and ":" in scheduler
    is_class = isinstance(scheduler, dict) and isinstance(scheduler.get("class"), str)
    if is_address or is_class or hasattr(scheduler, "run_on_scheduler"):
        return scheduler
    raise ValueError


class Compute(Options):
    """How the work runs. It never changes the components beyond `tol` or `approx_tol`.

    Parameters
    ----------
    memory_limit : str or int, default: half of what the machine or container allows
        In Python, what a call may add to the process. For a job, the peak of the whole process.
        On a cluster, per worker.
    kernel_storage : "auto", "memory", "zarr" or "recompute"
        Where kernel tiles are kept between sweeps. Auto takes the fastest that fits. With a
        `device`, "memory" is the card's, and "zarr" is refused.
    work_dir : path, default: a temporary folder, removed afterwards
        A path or URL. Runs resume from what it holds. With Zarr storage the kernel is kept
        at `<work_dir>/kernel.zarr`.
    scheduler : "threads", "processes", an address, scheduler file, cluster class or Client
        By default the active Dask client, or else threads.
    n_workers : int, default: all cores
    worker_timeout : float, default: 60, or an hour for a cluster class
        Seconds to wait when a cluster has no worker.
    precision : "auto", "float32" or "float64"
        The type of tiles. Auto uses float32 only where a check shows that it meets `tol`.
    progress : bool, default: on in a terminal or notebook, for long work
    device : "cpu", "cuda", "cuda:N" or "torch:cpu"
        Where kernel tiles are made and multiplied. All but "cpu" need PyTorch. On a cluster,
        "cuda" gives each worker a card of its own. "torch:cpu" runs the card's code on the
        processor, for trying it out.
    """

    memory_limit: Annotated[int | float | str, AfterValidator(_a_size)] | None = Field(
        default=None, description="a size such as '2GB' or '500MB'"
    )
    kernel_storage: Literal["auto", "memory", "zarr", "recompute"] = Field(
        default="auto", description="'auto', 'memory', 'zarr' or 'recompute'"
    )
    work_dir: Annotated[str, Field(min_length=1)] | Path | None = Field(
        default=None, description="the path or URL of a folder"
    )
    scheduler: (
        Literal["threads", "processes"] | Annotated[Any, AfterValidator(_a_scheduler)] | None
    ) = Field(
        default=None,
        description="'threads', 'processes', an address like 'tcp://host:8786', a scheduler file "
        "ending in .json, a cluster `class` with its arguments, or a Client",
    )
    n_workers: PositiveInt | None = Field(default=None, description="a whole number, at least 1")
    worker_timeout: PositiveFloat | None = Field(default=None, description="a number of seconds")
    precision: Literal["auto", "float32", "float64"] = Field(
        default="auto", description="'auto', 'float32' or 'float64'"
    )
    progress: bool | None = Field(default=None, description="true or false")
    device: str = Field(
        default="cpu",
        pattern=r"^(cpu|torch:cpu|cuda(:[0-9]{1,3})?)$",
        description="'cpu', 'cuda', a numbered card such as 'cuda:1', or 'torch:cpu'",
    )

    def model_post_init(self, _: Any) -> None:
        keep_secret([self.work_dir, self.scheduler])

    def with_jobs(self, n_jobs: int | None) -> "Compute":
        """With scikit-learn's `n_jobs` as `n_workers`, unless that is set."""
        if self.n_workers or not n_jobs or n_jobs == -1:
            return self
        n_workers = n_jobs if n_jobs > 0 else max(1, CPU_COUNT + 1 + n_jobs)
        return self.model_copy(update={"n_workers": n_workers})

    @property
    def limit_bytes(self) -> int:
        return parse_bytes(self.memory_limit) if self.memory_limit else machine_memory() // 2
