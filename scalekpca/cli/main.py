"""The `scalekpca` command. Heavy imports wait until a command runs, so that --help is instant."""

import argparse
import errno
import gc
import logging
import signal
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NoReturn

from scalekpca import __version__
from scalekpca.errors import InputError, ScaleKPCAError
from scalekpca.redacting import keep_secret, redacted

log = logging.getLogger("scalekpca")

_NOISY_LOGS = (
    "asyncio",
    "tornado",
    "tornado.application",
    "distributed.client",
    "distributed.batched",
)


def program() -> int:
    """`main` as a process of its own, which can start and end faster than a function may."""
    # Importing makes many objects and no garbage: collecting then, and at exit, costs 0.4 s.
    gc.set_threshold(100_000)
    if not sys.flags.dev_mode:  # Dask logs tracebacks for faults that we report in a sentence
        for name in _NOISY_LOGS:
            logging.getLogger(name).disabled = True
    status = main()
    gc.freeze()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 done, 2 a wrong job or input, 1 anything else."""
    keep_secret(argv := sys.argv[1:] if argv is None else list(argv))
    arguments = _parser().parse_args(argv)
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines())
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    # These clean up as Ctrl-C does, unless they are ignored, as under nohup.
    stops = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    stops = [stop for stop in stops if signal.getsignal(stop) == signal.SIG_DFL]
    for stop in stops:
        signal.signal(stop, signal.default_int_handler)
    try:
        from scalekpca.cli import commands

        command = partial(getattr(commands, arguments.command), arguments)
        targets = getattr(arguments, "jobs", None) or [arguments.data]
        return max([_status(partial(command, target)) for target in targets])
    except KeyboardInterrupt:
        log.error("Stopped. No unfinished results were left; a named work_dir can be resumed.")
        return 1
    finally:
        for stop in stops:
            signal.signal(stop, signal.SIG_DFL)


def _status(action: Callable[[], None]) -> int:
    try:
        action()
        return 0
    except ScaleKPCAError as error:
        log.error("Error: %s", error)
        return 2 if isinstance(error, InputError) else 1
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Make room on the disk of the work folder or the output, and run again. " * full
        log.error("Error: %s. %sEarlier results are untouched.", error, remedy)
    except MemoryError:
        log.error("Error: the machine ran out of memory. Lower compute.memory_limit.")
    except Exception as error:  # of a storage library, say. Later jobs must still run.
        log.error("Error: %s: %s", type(error).__name__, error, exc_info=sys.flags.dev_mode)
    return 1


class _Lines(logging.Formatter):
    """Without credentials, and with the time on each line unless a person is watching."""

    def format(self, record: logging.LogRecord) -> str:
        stamp = "" if sys.stderr.isatty() else self.formatTime(record, "%Y-%m-%d %H:%M:%S ")
        return "\n".join(stamp + line for line in redacted(super().format(record)).splitlines())


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(redacted(message))


def _count_or_share(text: str) -> float:
    return int(text) if text.lstrip("-").isdigit() else float(text)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _gamma(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text  # the job's own check says what it may be


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="scalekpca", description="Kernel PCA for data whose kernel does not fit in memory."
    )
    parser.add_argument("--version", action="version", version=f"scalekpca {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, example: str, writes: bool) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=purpose, description=f"{purpose.capitalize()}.")
        sub.add_argument(
            "--set",
            action="append",
            default=[],
            metavar="SECTION.KEY=VALUE",
            help=f"change a job setting, as in {example}; may be repeated",
        )
        if writes:
            sub.add_argument("--overwrite", action="store_true", help="replace earlier results")
        return sub

    run = command("run", "run job files", "model.gamma=0.1", writes=True)
    run.add_argument("jobs", nargs="+", type=Path, metavar="JOB.yaml")

    plan = command("plan", "show how a job would run", "compute.memory_limit=2GB", writes=False)
    plan.add_argument("jobs", nargs=1, type=Path, metavar="JOB.yaml")

    fit = command("fit", "fit a data file, with no job file", "input.missing=drop", writes=True)
    fit.add_argument("data", metavar="DATA", help="a file, a folder or a quoted glob")
    fit.add_argument("-o", "--output", required=True, metavar="DIR", help="the folder for results")
    fit.add_argument(
        "-k",
        "--components",
        dest="n_components",
        type=_count_or_share,
        metavar="K",
        help="how many (default 10), or a share of the variance such as 0.95",
    )
    fit.add_argument("--id", metavar="COLUMN", help="the column that names the rows")
    fit.add_argument("--label", metavar="COLUMN", help="the column that colours the plots")
    for flag, purpose in ("--columns", "the features"), ("--exclude", "columns to leave out"):
        fit.add_argument(
            flag, type=_names, action="extend", metavar="A,B", help=f"{purpose}; may be repeated"
        )
    fit.add_argument("--kernel", metavar="NAME", help="rbf (the default), linear, poly, ...")
    fit.add_argument("--gamma", type=_gamma, help="a number, median (the default) or scale")

    transform = command(
        "transform", "project rows with a saved model", "input.id=serial", writes=True
    )
    transform.add_argument("model", metavar="MODEL", help="a model.zarr folder")
    transform.add_argument("data", metavar="DATA", help="the rows to project")
    transform.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="FILE",
        help="where to write the scores: .parquet, .csv, .npy or .zarr",
    )
    return parser
