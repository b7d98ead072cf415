"""Streaming a text table's cells, all as text, so that nothing is guessed wrong in silence."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from itertools import islice
from typing import IO, Any

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from scalekpca.data.cells import Batch, to_numpy
from scalekpca.data.dataset import Input
from scalekpca.data.text.dialect import WHITESPACE, Dialect, single_spaced, sniff
from scalekpca.errors import InputError

Opener = Callable[[], AbstractContextManager[IO[bytes]]]

_HEAD_LINES, _HEAD_CHARACTERS = 400, 2**17


def text_batches(
    open_bytes: Opener, spec: Input, usual_decimal: str | None, source: str
) -> Iterator[Batch]:
    encoding = spec.encoding or _encoding(open_bytes, source)
    encoding = (
        "utf-8-sig" if encoding.lower().replace("_", "").replace("-", "") == "utf8" else encoding
    )
    try:
        with open_bytes() as file, io.TextIOWrapper(file, encoding) as text:
            head = list(islice(text, (spec.skip_rows or 0) + 30))
            head += text.readlines(_HEAD_CHARACTERS)[:_HEAD_LINES]
        if any("\0" in line for line in head):
            raise _not_text(source)
        dialect = sniff(head, spec, usual_decimal, source)
        with open_bytes() as file, io.TextIOWrapper(file, encoding, newline="") as text:
            yield from _batches(text, dialect, source)
    except UnicodeError as error:
        raise InputError(
            f"{source} is not all {encoding} text: {error}. Set input.encoding."
        ) from None


def _encoding(open_bytes: Opener, source: str) -> str:
    """Judged on the first lines that are not plain ASCII, wherever they come."""
    with open_bytes() as file:
        blocks = iter(lambda: file.read(2**16) + file.readline(), b"")
        sample = next((block for block in blocks if not block.isascii()), b"")
    if len(sample) % 2:
        sample = sample.removesuffix(b"\n")  # half a UTF-16 character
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


def _batches(text: IO[str], dialect: Dialect, source: str) -> Iterator[Batch]:
    for _ in range(dialect.skip_lines):
        text.readline()
    line, row = dialect.skip_lines + 1, 1
    while block := _whole_rows(text, max(2**21, 4096 * len(dialect.names))):
        if dialect.delimiter == WHITESPACE:
            block = "\n".join(map(single_spaced, io.StringIO(block, newline=None))) + "\n"
        cells, lines, line = _parse(block, dialect, line, source)
        blank = _blank_rows(cells)
        # Spreadsheets write an empty row as bare delimiters, but so does pandas a row of NaN.
        bare = rf"(?m)^{re.escape(dialect.delimiter)}+\r?$"
        n_bare = len(re.findall(bare, block)) if blank.any() else 0
        blank |= to_numpy(pc.match_substring_regex(cells[0], r"^#(\s|$)"))  # comments
        if blank.any():
            cells, lines = cells.filter(pa.array(~blank)), lines[~blank]
        if len(cells):
            named = cells.rename_columns(dialect.names)
            yield Batch(named, source, row, lines, dialect.decimal, dialect.has_names, n_bare)
        row += len(cells)


def _whole_rows(text: IO[str], size: int) -> str:
    """About `size` characters that end with a row, not inside a quoted cell."""
    parts = [text.read(size) + text.readline()]
    quotes = parts[0].count('"')
    while quotes % 2 and len(parts) < 1000 and (more := text.readline()):
        parts.append(more)
        quotes += more.count('"')
    return "".join(parts)


def _parse(
    block: str, dialect: Dialect, first_line: int, source: str
) -> tuple[pa.RecordBatch, np.ndarray, int]:
    """The block's cells, the line of each row, and the line after the block."""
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
            column_types=dict.fromkeys(names, pa.string()), check_utf8=False
        ),
    )
    if len(table) + len(odd_rows) < block.count("\n"):
        _require_sound_quotes(block, dialect, first_line, source)
    for row in odd_rows:
        if (rest := row.text.strip(dialect.delimiter + " \t\x1a")) and not rest.startswith("#"):
            raise InputError(
                f"{source}, line {first_line + row.number - 1} has {row.actual_columns} cells "
                f"where other rows have {len(names)}: {row.text!r:.80}. Correct or remove the "
                "line, or set input.delimiter or input.skip_rows."
            )
    n_rows = len(table) + len(odd_rows)
    lines = first_line + np.delete(np.arange(n_rows), [row.number - 1 for row in odd_rows])
    cells = pa.record_batch([column.combine_chunks() for column in table.columns], names)
    return cells, lines, first_line + n_rows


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
