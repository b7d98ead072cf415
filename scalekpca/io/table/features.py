"""Deciding, once every row has been seen, which of a table's columns are its features."""

from collections import Counter

from scalekpca.errors import InputError
from scalekpca.io.table.cells import TRUE_OR_FALSE
from scalekpca.io.table.columns import CategoryColumn, Column, ListColumn
from scalekpca.rows.names import listed

_FINGERPRINT_BITS = 8  # from which true-or-false columns are the data, and not flags beside it


def choose_features(
    columns: list[Column], definite: bool, point_cloud: bool, source: str
) -> tuple[list[int], dict[str, str]]:
    """Their places, and the other columns with the reason. `definite` columns are all features."""
    reasons = [None if definite else c.reason_to_leave_out(point_cloud) for c in columns]
    n_bits, n_numeric = reasons.count(TRUE_OR_FALSE), reasons.count(None)
    if not n_numeric or n_bits >= max(_FINGERPRINT_BITS, n_numeric):
        reasons = [None if why == TRUE_OR_FALSE else why for why in reasons]
    if point_cloud and not definite:
        for index in [index for index, why in enumerate(reasons) if not why][3:]:
            reasons[index] = "not a coordinate"
    left_out = {c.name or "unnamed": why for c, why in zip(columns, reasons, strict=True) if why}
    used = [index for index, why in enumerate(reasons) if not why]
    if not used:
        found = listed([f"{name} ({why})" for name, why in left_out.items()]) or "no others"
        raise InputError(
            f"{source} has no numeric column to use. It has {found}. Check the file, or name the "
            "features in input.columns or input.categorical."
        )
    features = [columns[index] for index in used]
    if not definite:
        _require_one_kind(features, source)
    _require_sound(features, source)
    return used, left_out


def _require_one_kind(features: list[Column], source: str) -> None:
    """Numbers beside a column of embeddings are as likely to be page numbers as features."""
    numeric = [column for column in features if not isinstance(column, CategoryColumn)]
    lists = [column for column in numeric if isinstance(column, ListColumn)]
    if lists and len(numeric) > 1:
        held = listed([f"{c.name} ({c.height:,} numbers each)" for c in lists])
        if others := listed([c.name for c in numeric if not isinstance(c, ListColumn)]):
            held += f", and numbers in {others}"
        raise InputError(
            f"{source} has lists in {held}. Set input.columns to the features, such as "
            f"[{max(lists, key=lambda column: column.height).name}]."
        )


def _require_sound(features: list[Column], source: str) -> None:
    places = {(column.first_word or [""])[0] for column in features}
    if len(features) > 1 and len(places) == 1 and (place := places.pop()):
        raise InputError(
            f"{place} holds words in every feature, such as units or names. Remove it."
        )
    for column in features:
        column.require_numeric()
    name, count = Counter(column.name for column in features).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"{source} has {count} columns named {name!r}. Rename all but one, or if the names are "
            "not in that row alone, set input.header to the number of header rows, or to false."
        )
    if sum(column.ends_with_its_sum for column in features) >= max(2, len(features) / 2):
        raise InputError(f"The last row of {source} holds the sums of the rows above. Remove it.")
