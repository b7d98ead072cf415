"""From a path, folder, glob or URL to the data files that it means."""

import glob
import re
from collections.abc import Collection, Iterable
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any

from scalekpca.errors import InputError, suggestion
from scalekpca.rows.names import listed
from scalekpca.storage.labels import KERNEL_FORMAT, MODEL_FORMAT, read_label
from scalekpca.storage.ownership import is_result, recorded_names
from scalekpca.storage.paths import as_path, is_http, is_url, suffix
from scalekpca.storage.work_dir import CHECKPOINTS

PARQUET_ENDINGS = (".parquet", ".pq", ".parq")

_OWN_STORES = (MODEL_FORMAT, KERNEL_FORMAT)
_TO_TABLE, _TO_ARRAY = ".to_parquet('table.parquet')", "numpy.save('array.npy', {})"
_OTHER_FORMATS = {
    (".feather", ".arrow"): ("an Arrow file", "pandas.read_feather({!r})" + _TO_TABLE),
    (".json",): ("JSON", "pandas.read_json({!r})" + _TO_TABLE),
    (".jsonl", ".ndjson"): ("JSON Lines", "pandas.read_json({!r}, lines=True)" + _TO_TABLE),
    (".pkl", ".pickle"): ("a pickle", "pandas.read_pickle({!r})" + _TO_TABLE),
    (".dta",): ("a Stata file", "pandas.read_stata({!r})" + _TO_TABLE),
    (".sav",): ("an SPSS file", "pandas.read_spss({!r})" + _TO_TABLE),
    (".sas7bdat", ".xpt"): ("a SAS file", "pandas.read_sas({!r})" + _TO_TABLE),
    (".orc",): ("an ORC file", "pandas.read_orc({!r})" + _TO_TABLE),
    (".arff",): ("an ARFF file", "pandas.DataFrame(scipy.io.arff.loadarff({!r})[0])" + _TO_TABLE),
    (".bz2", ".xz", ".zst"): ("compressed, but not by gzip", "pandas.read_csv({!r})" + _TO_TABLE),
    (".mtx",): ("a Matrix Market file", "scipy.sparse.save_npz('x.npz', scipy.io.mmread({!r}))"),
    (".loom",): ("a Loom file", "anndata.io.read_loom({!r}).write_h5ad('cells.h5ad')"),
    (".tif", ".tiff"): ("a TIFF image", _TO_ARRAY.format("tifffile.imread({!r})")),
    (".hdr",): ("an ENVI image", _TO_ARRAY.format("spectral.open_image({!r}).load()")),
}
# Their folders also hold the files of deleted rows, which only a log tells apart.
_LOGGED_TABLES = {
    "_delta_log": ("a Delta table", "deltalake.DeltaTable({!r}).to_pandas()" + _TO_TABLE),
    ".hoodie": ("a Hudi table", "daft.read_hudi({!r}).to_pandas()" + _TO_TABLE),
    "metadata/*.metadata.json": (
        "an Iceberg table",
        "duckdb.sql('from iceberg_scan(?)', params=[{!r}])" + _TO_TABLE,
    ),
}


def ending(path: Path, known: Collection[str]) -> str:
    """Of a file, or of a folder that is read as one: a Zarr store, or Parquet files."""
    if suffix(path) in known or not path.is_dir():
        return suffix(path)
    return ".zarr" if _is_zarr(path) else ".parquet"


def is_data_name(name: str) -> bool:
    return not re.match(r"(?i)[._]|~\$|(readme|licen[sc]e)(\.|$)", name)


def natural_order(paths: Iterable[Path]) -> list[Path]:
    """part2 before part10."""
    return sorted(paths, key=lambda p: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(p)))


def locate(source: str, known: Collection[str]) -> list[Path]:
    """The files with `known` endings, in natural order. A folder of Parquet files counts as one."""
    path = as_path(source)

    def is_data(path: Path) -> bool:
        return (
            suffix(path) in known if path.is_file() else suffix(path) == ".zarr" or _is_zarr(path)
        )

    def data_files(found: Iterable[Path]) -> list[Path]:
        return [path for path in found if is_data_name(path.name) and is_data(path)]

    if path.exists() and is_data(path):
        paths = [path]
    elif path.is_file():
        _require_not_another_format(path)
        raise InputError(
            f"{path} has no ending that is known: {', '.join(sorted(known))}. If it is in one of "
            "those formats, give it that ending. Otherwise save it as one, such as CSV."
        )
    elif path.is_dir():
        _require_no_log(path)
        paths = data_files(path.iterdir())
        paths = without_results(paths, path) or paths
        if len(endings := sorted({ending(path, known) for path in paths})) > 1:
            raise InputError(
                f"{source} holds {listed(endings)} files. Choose with a glob, as in *{endings[0]}."
            )
        if set(endings) <= set(PARQUET_ENDINGS):
            return [path]
    elif glob.has_magic(source):
        root = next((p for p in path.parents if p.is_dir()), path.parent)
        _require_no_log(root)
        paths = data_files(_matching(root, str(path).removeprefix(str(root)).lstrip("/\\")))
        paths = without_results(paths, root) or paths  # if only results match, they are meant
    else:
        beside = [entry.name for entry in path.parent.glob("*")]
        raise InputError(f"The input {source} does not exist.{suggestion(path.name, beside)}")
    if not paths:
        raise InputError(f"There is no data file in {source}. Check the path.")
    for file in paths:
        _require_not_another_format(file)
    return natural_order(paths)


def passed_over(source: str, paths: list[Path], known: Collection[str]) -> list[str]:
    """A warning, if the source is a folder with more data than these files, which were read."""
    folder = as_path(source)
    if paths == [folder] or paths[0].parent != folder:
        return []
    endings = {*known, *(end for ends in _OTHER_FORMATS for end in ends)} - {".json"}
    others = [
        entry for entry in folder.iterdir() if entry not in paths and is_data_name(entry.name)
    ]
    found = [file for entry in others for file in (entry.iterdir() if entry.is_dir() else [entry])]
    unread = without_results([file for file in found if suffix(file) in endings], folder)
    if not unread:
        return []
    names = listed([str(file).removeprefix(f"{folder}/") for file in natural_order(unread)], 3)
    return [
        f"{source} also holds {names}, which were not read. A glob such as **/*.csv goes deeper."
    ]


def without_results(paths: Iterable[Path], root: Path) -> list[Path]:
    """Leaves out what we wrote below `root`: results, models and working files."""
    recorded = cache(recorded_names)

    @cache
    def is_ours(path: Path) -> bool:
        if root not in path.parents:
            return False
        if is_ours(path.parent) or path.name.startswith((".scalekpca", CHECKPOINTS)):
            return True
        if path.name in recorded(path.parent) and is_result(path):
            return True
        return suffix(path) == ".zarr" and any(read_label(path, form) for form in _OWN_STORES)

    return [path for path in paths if not is_ours(path)]


def _matching(root: Any, pattern: str) -> Iterable[Path]:
    """The root's own name is no pattern, whatever brackets it has."""
    if not is_url(root):
        return root.glob(pattern)
    start = root.path.rstrip("/")
    found = root.fs.glob(f"{glob.escape(start)}/{pattern}")
    return [root / name.lstrip("/").removeprefix(start.lstrip("/")).lstrip("/") for name in found]


def not_read(what: str, kind: str, conversion: str) -> InputError:
    return InputError(f"{what} is {kind}, which scalekpca does not read. Convert it {conversion}")


def _is_zarr(path: Path) -> bool:
    return any((path / label).exists() for label in ("zarr.json", ".zarray", ".zgroup"))


def _require_not_another_format(path: Path) -> None:
    """Also inside gzip, where it would otherwise pass for a text table."""
    inner = Path(path.name.partition("?")[0].lower().removesuffix(".gz")).suffix
    for endings, (kind, line) in _OTHER_FORMATS.items():
        if inner in endings:
            raise not_read(str(path), kind, f"in Python: {line.format(str(path))}")


def _require_no_log(folder: Path) -> None:
    """The folder may also be a partition of the table, or Iceberg's `data`."""
    inside = list(takewhile(lambda p: "=" in p.name or p.name == "data", [folder, *folder.parents]))
    for root in [] if is_http(folder) else [folder, *(part.parent for part in inside)]:
        for marker, (kind, line) in _LOGGED_TABLES.items():
            if next(root.glob(marker), None):
                raise not_read(str(root), kind, f"in Python: {line.format(str(root))}")
