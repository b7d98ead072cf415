"""Working out, from its first lines, how a text file lays out its table."""

import re
from collections import Counter
from dataclasses import dataclass

from scalekpca.errors import InputError
from scalekpca.io.dataset import Input
from scalekpca.io.text.headers import column_names, find_header, last_header_line
from scalekpca.io.text.splitting import JUDGED_CELLS, NUMERAL, WHITESPACE, Record, Split
from scalekpca.rows.names import default_names

_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1.234 may be a thousand or about one


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    decimal: str | None
    skip_lines: int  # before the first row of data
    names: list[str]
    has_names: bool
    comments: bool | None  # as in `Input`


def sniff(lines: list[str], spec: Input, usual_decimal: str | None, source: str) -> Dialect:
    """Every option that `spec` gives replaces the guess."""
    skipped = spec.skip_rows or 0
    named = {"tab": "\t", "\\t": "\t", "whitespace": WHITESPACE}.get(
        spec.delimiter or "", spec.delimiter
    )
    delimiters = (
        [named] if named else [d for d in "\t;|, " if d == " " or any(d in s for s in lines)]
    )
    splits = [Split(lines, skipped, d) for d in delimiters if d != spec.decimal or named]
    split = max(splits, key=Split.merit)
    if not split.rows:
        raise InputError(f"{source} is empty: it has no rows of data.")
    if split.width == 1 and not named:
        split = Split(lines, skipped, "\t")  # one column, whose cells may hold anything else

    if header := find_header(split, spec, source):
        skipped = last_header_line(header, split, spec, source)
    elif spec.skip_rows is None:
        skipped = split.first_data_line() - 1
    data = [record for record in split.rows if not header or record[0] > skipped]
    if not header and not named and not spec.decimal and split.could_be_decimal_commas():
        raise InputError(
            f"{source} is ambiguous: {','.join(data[0][1])} may be two numbers, or one with a "
            "decimal comma. Set input.delimiter to ',' for the first, or input.decimal to ','."
        )
    names = column_names(header, skipped, split) if header else default_names(split.width)
    decimal = spec.decimal or _decimal(data, split, usual_decimal, source)
    return Dialect(split.delimiter, decimal, skipped, names, header is not None, spec.comments)


def _decimal(data: list[Record], split: Split, usual: str | None, source: str) -> str | None:
    """The decimal mark that the numbers show. If they could show either, the `usual` one."""
    votes: Counter[str] = Counter()
    unclear = None
    for line, cells in data[: max(20, 5 * JUDGED_CELLS // split.width)]:
        for cell in (cells[index] for index in split.numeric):
            if _EITHER_WAY.fullmatch(cell):
                if "," in cell or split.delimiter == ";" or usual == ",":
                    unclear = unclear or (line, cell)
            elif len(marks := [mark for mark in ".," if NUMERAL[mark].match(cell)]) == 1:
                votes[marks[0]] += 1
    if votes:
        return votes.most_common(1)[0][0]
    if unclear and usual:
        return usual
    if unclear:
        raise InputError(
            f"{source}, line {unclear[0]} is ambiguous: in {unclear[1]}, the mark may be a decimal "
            "mark or may separate thousands. Set input.decimal to '.' or ','."
        )
    return None
