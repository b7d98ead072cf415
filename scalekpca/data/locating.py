"""From a path, folder, glob or URL to the data files that it means."""

import glob
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from scalekpca.data.columns import listed
from scalekpca.errors import InputError, suggestion
from scalekpca.storage.paths import as_path, suffix


def ending(path: Path, known: Collection[str]) -> str:
    if suffix(path) in known or not path.is_dir():
        return suffix(path)
    is_zarr = any((path / label).exists() for label in ("zarr.json", ".zarray", ".zgroup"))
    return ".zarr" if is_zarr else ""


def is_data_name(name: str) -> bool:
    return not re.match(r"(?i)[._]|~\$|(readme|licen[sc]e)\.", name)


def locate(source: str, known: Collection[str]) -> list[Path]:
    """The files with `known` endings, in natural order: part2 before part10."""
    path = as_path(source)

    def is_data(path: Path) -> bool:
        return ending(path, known) in (known if path.is_file() else [".zarr"])

    def data_files(found: Iterable[Path]) -> list[Path]:
        return [path for path in found if is_data_name(path.name) and is_data(path)]

    if path.exists() and is_data(path):
        return [path]
    if path.is_file():
        raise InputError(
            f"{path} has no ending that is known: {', '.join(sorted(known))}. Rename it, or save "
            "it in one of those formats, such as CSV."
        )
    if path.is_dir():
        paths = data_files(path.iterdir()) or data_files(path.glob("*=*/**/*.parquet"))
        if len(endings := sorted({ending(path, known) for path in paths})) > 1:
            raise InputError(
                f"{source} holds {listed(endings)} files. Choose with a glob, as in *{endings[0]}."
            )
    elif glob.has_magic(source):
        root = next((p for p in path.parents if p.is_dir()), path.parent)
        paths = data_files(root.glob(str(path).removeprefix(str(root)).lstrip("/\\")))
    else:
        beside = [entry.name for entry in path.parent.glob("*")]
        raise InputError(f"The input {source} does not exist.{suggestion(path.name, beside)}")
    if not paths:
        raise InputError(f"There is no data file in {source}. Check the path.")
    return sorted(paths, key=lambda p: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(p)))
