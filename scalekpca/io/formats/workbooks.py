"""Excel and OpenDocument workbooks. A sheet is laid out as a text table is, and is read as one."""

import csv
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from scalekpca.io.formats.opening import Candidate, Contents, Opening
from scalekpca.io.table.cells import Batch
from scalekpca.io.text.reader import text_batches

ENDINGS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# calamine holds a whole sheet. This is its memory over the sheet's bytes in the unzipped file.
_LOADED = {".xlsx": 2.5, ".xlsm": 2.5, ".xlsb": 6, ".xls": 8, ".ods": 2}
_FIRST_ROWS = 100  # that show which columns hold dates


def read_workbook(path: Path, opening: Opening) -> Contents:
    import python_calamine as calamine

    size = path.stat().st_size
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            sizes = {member.filename: member.file_size for member in archive.infolist()}
        size = max(sizes.values(), default=0) + sizes.get("xl/sharedStrings.xml", 0)
    opening.scratch.require_memory(f"Loading {opening.source}", _LOADED[path.suffix.lower()] * size)
    try:
        with calamine.CalamineWorkbook.from_path(path) as book:
            kind = calamine.SheetTypeEnum.WorkSheet
            names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == kind]
            if len(names) > 1 and opening.spec.key not in names:
                sheet_of = partial(book.get_sheet_by_name, load_merged_cells=False)
                names = [name for name in names if sheet_of(name).height]
            merges = path.suffix.lower() != ".ods"  # whose merged cells calamine does not read
            reads = {name: partial(_sheet, book, name, merges, opening) for name in names}
            return opening.choose({name: Candidate(reads[name], kind="a sheet") for name in names})
    except calamine.CalamineError as error:
        raise ValueError(error) from None


def _sheet(book: Any, name: str, merges: bool, opening: Opening) -> Iterator[Batch]:
    """A line of the text is a row of the sheet, so messages and `skip_rows` count alike."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
    path = opening.scratch.new_folder() / "sheet.tsv"
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = sheet.iter_rows(preserve_errors=True) if sheet.height else ()
        writer, times = csv.writer(file, delimiter="\t"), set[int]()
        for number, row in enumerate(_filled_down(rows, sheet) if merges else rows):
            writer.writerow(map(_spelled, row))
            if number < _FIRST_ROWS:
                times.update(place for place, cell in enumerate(row) if isinstance(cell, date))
    spec = opening.spec.model_copy(update={"delimiter": "tab", "encoding": "utf-8"})
    batches = text_batches(lambda: path.open("rb"), spec, None, opening.source, opening.scratch)
    return (replace(batch, times=frozenset(times)) for batch in batches)


def _filled_down(rows: Any, sheet: Any) -> Iterator[list[Any]]:
    """A cell that is merged over several rows belongs to each of them."""
    below = defaultdict(list)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        for number in range(top + 1, min(bottom, sheet.end[0]) + 1):
            below[number].append(left - sheet.start[1])
    above: list[Any] = []
    for number, row in enumerate(rows):
        for place in below.get(number, ()):
            if 0 <= place < len(above):
                row[place] = above[place]
        yield (above := row)


def _spelled(cell: Any) -> Any:
    if type(cell) is float:  # as the sheet shows it, so that 2019 can name a column
        return int(cell) if cell.is_integer() and abs(cell) < 1e16 else cell
    if type(cell) is str:
        return " ".join(cell.splitlines())
    return getattr(cell, "value", cell)  # an error such as #DIV/0!
