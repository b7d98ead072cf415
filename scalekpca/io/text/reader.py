"""Streaming a text table's cells, all as text, so that nothing is guessed wrong in silence."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import IO, Any, cast

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from scalekpca.errors import InputError
from scalekpca.io.dataset import Input
from scalekpca.io.locating import not_read
from scalekpca.io.scratch import Scratch
from scalekpca.io.table.cells import Batch, to_numpy
from scalekpca.io.table.parsed import require_width
from scalekpca.io.table.roles import UNNAMED
from scalekpca.io.text.dialect import Dialect, sniff
from scalekpca.io.text.splitting import WHITESPACE, is_number, is_word, single_spaced
from scalekpca.rows.names import listed

Opener = Callable[[], AbstractContextManager[IO[bytes]]]

_HEAD_LINES, _HEAD_CHARACTERS = 400, 2**17
_WIDE_HEAD_LINES, _WIDE_HEAD_CHARACTERS = 8, 2**20  # of a very wide table, whose cells take memory
MOST_CHARACTERS = 2**23  # in one line: forty for each column of the widest table
_BLOCK_COPIES = 50  # bytes for each character of a block: its text, its cells and their numbers
_CLOSING_CHARACTERS = 4096  # at a file's end, within which lines may be remarks
_LIBSVM = re.compile(r"[-+.\d]+( +qid:\d+)?( +\d+:[-+.\deE]+){2,}\s*")
_GENES_IN_ROWS = re.compile(r"#1\.[23]\s|!(Series|Sample|series)_")  # how GCT and GEO files start


def text_batches(
    open_bytes: Opener, spec: Input, usual_decimal: str | None, source: str, scratch: Scratch
) -> Iterator[Batch]:
    encoding = spec.encoding or _encoding(open_bytes, source)
    encoding = (
        "utf-8-sig" if encoding.lower().replace("_", "").replace("-", "") == "utf8" else encoding
    )
    csv.field_size_limit(2**31 - 1)  # its default would take a long note for a stray quote
    try:
        with open_bytes() as file, io.TextIOWrapper(file, encoding) as text:
            start = _line(text, source)
            lines = iter(partial(_line, text, source), "")
            head = _head(chain([start], lines), spec.skip_rows or 0)
        if any("\0" in line for line in head):
            raise _not_text(source)
        _require_room(head, source, scratch)
        if head and all(map(_LIBSVM.fullmatch, head[-3:])):
            matrix = f"sklearn.datasets.load_svmlight_file({source!r})[0]"
            line = f"scipy.sparse.save_npz('x.npz', {matrix})"
            raise not_read(source, "in LIBSVM's format", f"in Python: {line}")
        dialect = sniff(head, spec, usual_decimal, source)
        notes = _on_genes(head, spec, source) if _GENES_IN_ROWS.match(start) else ()
        with open_bytes() as file, io.TextIOWrapper(file, encoding, newline="") as text:
            for batch in _batches(text, dialect, source, scratch.memory):
                yield replace(batch, notes=notes + batch.notes)
                notes = ()
    except UnicodeError as error:
        raise InputError(
            f"{source} is not all {encoding} text: {error}. Set input.encoding."
        ) from None


def _line(text: IO[str], source: str) -> str:
    if len(line := text.readline(MOST_CHARACTERS + 1)) > MOST_CHARACTERS:
        raise InputError(
            f"{source} has a line of more than {MOST_CHARACTERS:,} characters, which is the limit. "
            "Put each row on a line of its own, or save the data as .npy or Zarr."
        )
    return line


def _require_room(head: list[str], source: str, scratch: Scratch) -> None:
    """Judged by whichever delimiter would cut the most cells."""
    last = max(head[-3:], key=len, default="")
    width = 1 + max(*map(last.count, ",;\t|"), len(last.split()) - 1)
    require_width(width, source, scratch)


def _head(lines: Iterator[str], skipped: int) -> list[str]:
    """The first lines. GEO's marker lines are many, and as wide as the table, so they go blank."""
    head, n_lines, n_characters, total, started = [], -skipped, 0, 0, False
    for line in lines:
        started = started or not (line.startswith("!") or line.isspace())
        head.append(line if started and not line.startswith("!series_") else "\n")
        n_lines, n_characters = n_lines + started, n_characters + len(line) * (n_lines >= 30)
        total += len(head[-1])
        enough = n_lines > 30 + _HEAD_LINES or n_characters > _HEAD_CHARACTERS
        if enough or (total > _WIDE_HEAD_CHARACTERS and n_lines >= _WIDE_HEAD_LINES):
            break
    return head


def _on_genes(head: list[str], spec: Input, source: str) -> tuple[str, ...]:
    if head[0].startswith("#1.3") and set("".join(head[1:2]).split()[2:]) - {"0"}:
        line = (
            f"cmapPy.pandasGEXpress.parse.parse({source!r}).data_df.T.to_parquet('table.parquet')"
        )
        raise not_read(source, "a GCT 1.3 file with annotations", f"in Python: {line}")
    if "transpose" in spec.model_fields_set or spec.transpose:
        return ()
    return (
        f"{source} has a gene in each row, so the genes were scored. To score the samples, set "
        "input.transpose to true.",
    )


def _encoding(open_bytes: Opener, source: str) -> str:
    """Judged on the first lines that are not plain ASCII, wherever they come."""
    with open_bytes() as file, io.BufferedReader(cast(Any, file)) as lines:
        blocks = iter(lambda: lines.read(2**16) + lines.readline(2**16), b"")
        sample = next((block for block in blocks if not block.isascii()), b"")
    if len(sample) % 2:
        sample = sample.removesuffix(b"\n")  # half a UTF-16 character
    sample = sample.rstrip(bytes(range(128, 256))) if len(sample) >= 2**17 else sample  # cut short
    promised = ["utf_8", "utf_16", "cp1252"]
    match = charset_normalizer.from_bytes(sample, cp_isolation=promised, threshold=1).best()
    if match is None:
        raise _not_text(source)
    return match.encoding


def _not_text(source: str) -> InputError:
    return InputError(
        f"{source} is not text in UTF-8, Windows-1252, or UTF-16 with a byte-order mark. If it is "
        "text, set input.encoding."
    )


def _batches(text: IO[str], dialect: Dialect, source: str, memory: int) -> Iterator[Batch]:
    for _ in range(dialect.skip_lines):
        _line(text, source)
    line, row = dialect.skip_lines + 1, 1
    index = dialect.names[:1] if UNNAMED.match(dialect.names[0]) else []
    size = max(2**21, min(4096 * len(dialect.names), memory // _BLOCK_COPIES))
    for block, is_last in _blocks(partial(_whole_rows, text, size, source)):
        if dialect.delimiter == WHITESPACE:
            block = "\n".join(map(single_spaced, io.StringIO(block, newline=None))) + "\n"
        cells, lines, others, line = _parse(block, dialect, line, source)
        blank = _blank_rows(cells)
        # Spreadsheets write an empty row as bare delimiters, but so does pandas a row of NaN.
        bare = rf"(?m)^{re.escape(dialect.delimiter)}+\r?$"
        n_bare = len(re.findall(bare, block)) if blank.any() else 0
        _require_one_table(cells, lines, blank, dialect, source)
        blank |= _comments(cells, lines, dialect, source)
        if blank.any():
            cells, lines = cells.filter(pa.array(~blank)), lines[~blank]
        length = len(cells) - (_closing_remarks(cells) if is_last else 0)
        remarks = dict(zip(lines[length:].tolist(), cells[0][length:].to_pylist(), strict=True))
        end = int(lines[length - 1]) if length and is_last else line
        remarks |= _other_remarks(others, end, dialect, source)
        if length:
            said = [f"{n} ({remarks[n]!r:.40})" for n in sorted(remarks) if remarks[n][:1] != "!"]
            note = f"Lines below the table in {source} were skipped: {listed(said, 3)}."
            yield Batch(
                cells[:length].rename_columns(dialect.names),
                source,
                row,
                lines[:length],
                dialect.decimal,
                dialect.has_names,
                n_bare,
                index=tuple(index),
                notes=(note,) if said else (),
            )
        row += length


def _comments(
    cells: pa.RecordBatch, lines: np.ndarray, dialect: Dialect, source: str
) -> np.ndarray:
    """A line that starts with "# " may also be a row with such a name, as "# of orders" is."""
    marked = to_numpy(pc.match_substring_regex(cells[0], r"^#(\s|$)"))
    if dialect.comments is not None:
        return marked & dialect.comments
    for place in np.flatnonzero(marked):
        first, *others = (column[place].as_py().strip() for column in cells.columns)
        if is_word(first.lstrip("# ")) and 2 * sum(map(is_number, others)) > len(others):
            raise InputError(
                f"{source}, line {lines[place]} is ambiguous: {first!r:.60} may start a comment or "
                "name a row. Set input.comments to true to skip such lines, or to false."
            )
    return marked


def _require_one_table(
    cells: pa.RecordBatch, lines: np.ndarray, blank: np.ndarray, dialect: Dialect, source: str
) -> None:
    if not (blank.any() and dialect.has_names and is_word(name := dialect.names[0])):
        return
    if (again := np.flatnonzero(blank[:-1] & to_numpy(pc.equal(cells[0], name))[1:])).size:
        raise InputError(
            f"{source}, line {lines[again[0] + 1]} starts a second table, below an empty line. "
            "Save each table in a file of its own."
        )


def _blocks(read: Callable[[], str]) -> Iterator[tuple[str, bool]]:
    """Each with whether it is the last. That is never so short that it holds only remarks."""
    block = read()
    while block:
        following = read()
        if len(following) < _CLOSING_CHARACTERS:
            block, following = block + following, ""
        yield block, not following
        block = following


def _closing_remarks(cells: pa.RecordBatch) -> int:
    """How many last rows are notes that a spreadsheet padded, such as "Source: the census"."""
    for count in range(len(cells) - 1 if cells.num_columns > 2 else 0):
        first, *others = (
            column[len(cells) - 1 - count].as_py().strip() for column in cells.columns
        )
        is_remark = re.search(r"^[!*]|:|\w+ \w+ \w+", first) and not first[0].isdigit()
        if any(others) or not is_remark:
            return count
    return 0


def _other_remarks(
    others: dict[int, Any], end: int, dialect: Dialect, source: str
) -> dict[int, str]:
    """Lines of another width may follow the table's `end`, unless they hold a row's numbers."""
    if source.lower().removesuffix(".gz").endswith((".pts", ".xyz")):  # where scans have counts
        others = {line: row for line, row in others.items() if not row.text.strip().isdigit()}
    for line, row in others.items():
        if line < end or any(is_number(cell.strip()) for cell in row.text.split(dialect.delimiter)):
            raise InputError(
                f"{source}, line {line} has {row.actual_columns} cells where other rows have "
                f"{len(dialect.names)}: {row.text!r:.80}. Correct or remove the line. If it is not "
                "one of the table's, check input.delimiter and input.skip_rows."
            )
    return {line: row.text for line, row in others.items()}


def _whole_rows(text: IO[str], size: int, source: str) -> str:
    """About `size` characters that end with a row, not inside a quoted cell."""
    parts = [text.read(size) + _line(text, source)]
    quotes = parts[0].count('"')
    while quotes % 2 and len(parts) < 1000 and (more := _line(text, source)):
        parts.append(more)
        quotes += more.count('"')
    return "".join(parts)


def _parse(
    block: str, dialect: Dialect, first_line: int, source: str
) -> tuple[pa.RecordBatch, np.ndarray, dict[int, Any], int]:
    """The block's cells, each row's line, the rows of another width by line, and the next line."""
    names, odd_rows = [str(index) for index in range(len(dialect.names))], []

    def note(row: Any) -> str:
        odd_rows.append(row)
        return "skip"

    content = block.encode()
    table = pyarrow.csv.read_csv(
        pa.BufferReader(content + b"\n" * (not block.endswith(("\n", "\r")))),
        pyarrow.csv.ReadOptions(column_names=names, block_size=len(content) + 2, use_threads=False),
        pyarrow.csv.ParseOptions(
            delimiter=dialect.delimiter, ignore_empty_lines=False, invalid_row_handler=note
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            check_utf8=False,
            null_values=[],  # or each column would get a lookup table of its own
        ),
    )
    if len(table) + len(odd_rows) < block.count("\n"):
        _require_sound_quotes(block, dialect, first_line, source)
    others = {
        first_line + row.number - 1: row
        for row in odd_rows
        if (rest := row.text.strip(dialect.delimiter + " \t\x1a")) and not rest.startswith("#")
    }
    n_rows = len(table) + len(odd_rows)
    lines = first_line + np.delete(np.arange(n_rows), [row.number - 1 for row in odd_rows])
    cells = pa.record_batch([column.combine_chunks() for column in table.columns], names)
    return cells, lines, others, first_line + n_rows


def _require_sound_quotes(block: str, dialect: Dialect, first_line: int, source: str) -> None:
    """A stray quote swallows the rows below it, often without upsetting any count."""
    reader = csv.reader(io.StringIO(block, newline=""), delimiter=dialect.delimiter, strict=True)
    line = first_line
    try:
        for _ in reader:
            line = first_line + reader.line_num
    except csv.Error:
        raise InputError(
            f"{source}, line {line} opens a quote that is not closed at the end of its cell. Close "
            "it, or remove it."
        ) from None


def _blank_rows(cells: pa.RecordBatch) -> np.ndarray:
    blank = np.ones(len(cells), bool)
    for column in cells.columns:
        if blank.any():
            blank &= to_numpy(pc.equal(pc.ascii_trim_whitespace(column), ""))
    return blank
