"""A table's label column as classes."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scalekpca.io.dataset import Dataset

DOUBTFUL = ("NA", "NaN", "nan", "N/A", "null", "None")  # no label among numbers; else a class


def class_names(cells: pa.Array) -> pa.Array:
    """One spelling for what programs write in several: 1 and 1.0, or True and true."""
    cells = pc.replace_substring_regex(cells.fill_null(""), r"^(-?\d+)\.0+$", r"\1")
    return pc.if_else(
        pc.match_substring_regex(cells, "(?i)^(true|false)$"), pc.utf8_lower(cells), cells
    )


class Classes(NamedTuple):
    names: np.ndarray  # sorted; whole numbers if all of them are
    codes: np.ndarray  # each row's place among them, or -1 where it has no label
    notes: list[str]

    @classmethod
    def of(cls, dataset: Dataset) -> "Classes":
        places: dict[str, int] = {}
        parts = []
        for cells in dataset.label_batches():
            encoded = class_names(cells).dictionary_encode()
            own = [places.setdefault(name, len(places)) for name in encoded.dictionary.to_pylist()]
            parts.append(np.array(own, np.int32)[encoded.indices.to_numpy()])
        sure = [name for name in places if name and name not in DOUBTFUL]
        numbered = all(
            name.isascii()
            and name.removeprefix("-").isdigit()
            and len(name) < 18
            and name == str(int(name))
            for name in sure
        )
        kept = sorted(sure, key=int) if numbered else sorted(filter(None, places))
        recoded = np.full(len(places), -1, np.int32)
        recoded[[places[name] for name in kept]] = range(len(kept))
        codes = recoded[np.concatenate(parts)]
        notes = [
            f"The label {name!r} is taken as a class. If it marks rows with no label, empty them."
            for name in DOUBTFUL
            if name in kept
        ]
        if n_missing := int((codes < 0).sum()):
            notes.append(
                f"{n_missing:,} rows have no label. They are classified, but not trained on."
            )
        return cls(np.array(kept, str).astype(int if numbered else str), codes, notes)
