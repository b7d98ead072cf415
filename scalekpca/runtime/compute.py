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

    Give it as the `compute` of an estimator or function. All its parameters are keywords.

    Parameters
    ----------
    memory_limit : str, int or float, default=None
        A size such as "2GB", or a number of bytes. None is half of what the machine or container
        allows. In Python it limits what a call may add to the process, and for a command-line job
        the peak of the whole process. On a cluster it applies to each worker and to the caller.
    kernel_storage : {"auto", "memory", "zarr", "recompute"}, default="auto"
        Where tiles, the blocks of the kernel matrix, are kept between sweeps over it. "auto" takes
        the fastest that fits. With a `device`, "memory" is the card's, and "zarr" is refused.
    work_dir : str or Path, default=None
        The path or URL of a folder. Runs resume from what it holds, and with Zarr storage the
        kernel is kept at `<work_dir>/kernel.zarr`. None is a temporary folder, removed afterwards.
    scheduler : str, Path, dict or distributed.Client, default=None
        One of "threads" and "processes", a Dask scheduler's address, a scheduler file ending in
        .json, a dict with a cluster's "class" and its arguments, or a client. None is the active
        Dask client, or else threads.
    n_workers : int, default=None
        The number of threads, or of workers in a cluster that the run starts. None is all cores.
    worker_timeout : float, default=None
        The seconds to wait when a cluster has no worker. None is 60, or 3600 for a cluster class.
    precision : {"auto", "float32", "float64"}, default="auto"
        The type of the tiles. "auto" uses float32 only where a check shows that it meets `tol`.
        Forcing float32 where the check fails is an error.
    progress : bool, default=None
        Whether to show progress. None shows it in a terminal or notebook, for long work.
    device : {"cpu", "cuda", "cuda:N", "torch:cpu"}, default="cpu"
        Where tiles are made and multiplied. All but "cpu" need PyTorch. On a cluster, "cuda" gives
        each worker a card of its own. "torch:cpu" runs the card's code on the processor, for trying
        it out.

    Attributes
    ----------
    limit_bytes : int
        The memory limit in bytes. Each parameter is also an attribute.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from scalekpca import Compute, KernelPCA
    >>> X = load_iris().data
    >>> compute = Compute(memory_limit="1GB", n_workers=2)
    >>> KernelPCA(2, kernel="rbf", compute=compute).fit_transform(X).shape
    (150, 2)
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
        """Apply scikit-learn's `n_jobs` as `n_workers`, unless that is set.

        Parameters
        ----------
        n_jobs : int or None
            The number of workers. None and -1 change nothing, -2 is all cores but one, and so on.

        Returns
        -------
        compute : Compute
            A changed copy, or this object if nothing changes.

        Examples
        --------
        >>> from scalekpca import Compute
        >>> Compute().with_jobs(3).n_workers
        3
        """
        if self.n_workers or not n_jobs or n_jobs == -1:
            return self
        n_workers = n_jobs if n_jobs > 0 else max(1, CPU_COUNT + 1 + n_jobs)
        return self.model_copy(update={"n_workers": n_workers})

    @property
    def limit_bytes(self) -> int:
        """The memory limit in bytes, which by default is half of what the machine allows."""
        return parse_bytes(self.memory_limit) if self.memory_limit else machine_memory() // 2
