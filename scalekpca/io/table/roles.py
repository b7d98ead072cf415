"""Which of a table's columns may be features, and which are copied to the output."""

import re
from dataclasses import dataclass
from typing import Any

from scalekpca.io.dataset import Input
from scalekpca.io.table.cells import Batch
from scalekpca.rows.layout import Layout
from scalekpca.rows.names import Names

UNNAMED = re.compile(r"(?i)^(|unnamed: ?\d+|__index_level_\d+__|__null_dask_index__)$")


@dataclass(frozen=True)
class Roles:
    """Each role holds places among `names`."""

    names: list[str]
    candidates: list[int]
    definite: bool  # the candidates were named, so all are features
    categorical: list[int]
    id: int | None
    index: list[int]  # the format's own row labels, which stand in if no id is named
    label: int | None
    keep: list[int]
    left_out: dict[str, str]  # columns that the format declares to be no features

    @classmethod
    def of(cls, batch: Batch, spec: Input, trained: Layout | None) -> "Roles":
        names = batch.cells.schema.names
        lookup = Names(names, batch.source)

        def places(key: str) -> list[int]:
            """Of the columns that a setting names. New rows often lack the model's own."""
            if given := getattr(spec, key):
                return [lookup.find(name, f"input.{key}") for name in _listed(given)]
            remembered = _listed(getattr(trained, key, None) or [])
            return [place for name in remembered for place in lookup.matching(name)[:1]]

        wanted, purpose = spec.columns, "input.columns"
        categorical = [lookup.find(name, "input.categorical") for name in spec.categorical]
        if trained and trained.columns and batch.has_names == trained.has_names:
            categorical = [lookup.find(name, "the model") for name in trained.categories]
            if wanted is None:
                wanted, purpose = trained.inputs or trained.columns, "the model"
        id_, label, keep = places("id"), places("label"), places("keep")
        barred = {lookup.find(name, "input.exclude") for name in spec.exclude}
        index = [names.index(name) for name in batch.index]
        declared = {names.index(name): why for name, why in batch.not_features.items()}
        declared |= dict.fromkeys(index, "an id")

        if wanted is None:
            others = barred | {*id_, *label, *keep, *declared}
            found = [i for i in range(len(names)) if i in categorical or i not in others]
        else:
            found = [lookup.find(name, purpose) for name in wanted] + categorical
        candidates = [place for place in dict.fromkeys(found) if place not in barred]
        if not batch.has_names and not trained:  # so that a like array lines up with them
            candidates.sort()
        taken = {*candidates, *barred, *id_, *label, *keep}
        replaced = id_ and (spec.id or id_[0] not in index)  # not by its own first level
        return cls(
            names=names,
            candidates=candidates,
            definite=wanted is not None,
            categorical=categorical,
            id=next(iter(id_), None),
            index=[place for place in index if place not in taken and not replaced],
            label=next(iter(label), None),
            keep=keep,
            left_out={names[i]: why for i, why in declared.items() if i not in taken},
        )

    @property
    def copied(self) -> list[int]:
        places = dict.fromkeys([self.id, *self.index, self.label, *self.keep])
        return [place for place in places if place is not None]

    def remembered(self, copied: dict[int, str]) -> dict[str, Any]:
        """The fields of a Layout, from the names of the columns that were copied."""
        return {
            "id": next((copied[i] for i in (self.id, *self.index) if i in copied), None),
            "label": None if self.label is None else copied[self.label],
            "keep": [copied[place] for place in self.keep],
        }


def _listed(names: str | list[str]) -> list[str]:
    return [names] if isinstance(names, str) else names
