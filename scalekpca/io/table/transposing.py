"""A table with its features in rows, as an array whose axes have names."""

import re
from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa

from scalekpca.errors import InputError
from scalekpca.io.dataset import Dataset, Input
from scalekpca.io.scratch import Scratch
from scalekpca.io.table.cells import Batch, as_text, parse
from scalekpca.io.table.columns import ID_NAME
from scalekpca.io.table.parsed import TOTAL
from scalekpca.io.table.spool import spool
from scalekpca.rows.names import Names

_AXIS_NAME = re.compile(r"(?i)gene|probe|entrez|feature|wave|lambda|shift|freq|channel|m/z|^nm$")
_TELLING_ROWS = 8  # with fewer, a column may rise or be whole by chance
_COMPARED_COLUMNS = 20


def features_in_rows(
    batches: Iterator[Batch], spec: Input, source: str, scratch: Scratch
) -> tuple[Dataset, pa.Array | None, Input]:
    """The table as it stands, its features' names, and the settings that are still to be applied.

    `input.id` names the column of those names. `input.exclude` may name samples or features.
    """
    if (first := next((batch for batch in batches if len(batch.cells)), None)) is None:
        raise InputError(f"{source} is empty: it has no rows of data.")
    lookup = Names(first.cells.schema.names, source)
    samples = [name for name in spec.exclude if lookup.matching(name)]
    naming = [spec.id] if spec.id else _naming_columns(first)
    own = {"id": next(iter(naming), None), "exclude": samples + naming[1:]}
    own_spec = Input(path=source, missing_values=spec.missing_values).model_copy(update=own)
    table = spool(chain([first], batches), own_spec, source, scratch, keep_gaps=True)
    _require_no_total(table, source)
    names = None
    if table.carried_names:
        names = pa.concat_arrays([as_text(batch.column(1)) for batch in table.carried_batches()])
    rest = {"id": None, "exclude": [name for name in spec.exclude if name not in samples]}
    return table, names, spec.model_copy(update=rest)


def _require_no_total(table: Dataset, source: str) -> None:
    block = table.rows.part(slice(0, min(len(table.rows), _TELLING_ROWS))).read()
    for place, name in enumerate(table.layout.columns or []):
        if re.search(TOTAL, name) and np.allclose(
            2 * block[:, place], block.sum(axis=1), rtol=1e-3
        ):
            raise InputError(
                f"The column {name!r} of {source} holds the sums of the others, and is no sample. "
                "List it in input.exclude."
            )


def _naming_columns(first: Batch) -> list[str]:
    """The first text column, and then the first column if it holds numbers that are no sample."""
    names = first.cells.schema.names
    parsed = [parse(cells, first.decimal) for cells in first.cells.columns[:_COMPARED_COLUMNS]]
    texts = [name for name, p in zip(names, parsed, strict=False) if p.words.mean() > 0.5]
    if first.index or names[0] in texts:
        return [] if first.index else texts[:1]
    others = [p.values for p in parsed[1:] if not p.words.any()]
    named_so = bool(ID_NAME.search(names[0]) or _AXIS_NAME.search(names[0]))
    named_so = named_so and not any(_AXIS_NAME.search(name) for name in names[-1:])
    stands_out = len(first.cells) >= _TELLING_ROWS and any(
        test(parsed[0].values) and 2 * sum(map(test, others)) < len(others)
        for test in (_is_monotonic, _is_whole_and_distinct)
    )
    return texts[:1] + names[:1] if named_so or stands_out else texts[:1]


def _is_monotonic(values: np.ndarray) -> bool:
    return bool(abs(np.sign(np.diff(values)).sum()) == len(values) - 1)


def _is_whole_and_distinct(values: np.ndarray) -> bool:
    return bool((values == np.rint(values)).all()) and len(np.unique(values)) == len(values)
