"""Finding columns by name, whatever their letter case and spacing."""

import re
from collections import Counter, defaultdict

from scalekpca.errors import InputError, suggestion


class Names:
    """The column names of `source`, indexed so that tens of thousands are found quickly."""

    def __init__(self, names: list[str], source: str) -> None:
        self._names, self._source = names, source
        self._places: dict[str, list[int]] = defaultdict(list)
        for place, name in enumerate(names):
            self._places[_key(name)].append(place)

    def matching(self, name: str) -> list[int]:
        alike = self._places.get(_key(name), [])
        return [place for place in alike if self._names[place] == name] or alike

    def find(self, name: str, purpose: str) -> int:
        """`purpose` is the setting, or whatever else, that asks for the column."""
        matches, source = self.matching(name), self._source
        if len(matches) > 1:
            raise InputError(
                f"{source} has {len(matches)} columns named {name!r}. Rename all but one."
            )
        if not matches:
            hint = suggestion(name, self._names) or f" Its columns are {listed(self._names)}."
            hint = f" Write a list as [{name}]." if "," in name else hint
            raise InputError(f"{source} has no column {name!r}, which {purpose} names.{hint}")
        return matches[0]


def listed(names: list[str], most: int = 20) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def default_names(count: int) -> list[str]:
    return [f"column{index + 1}" for index in range(count)]


def made_unique(names: list[str]) -> list[str]:
    """Repeats get -1, -2 and so on, as gene symbols do in AnnData."""
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        unique.append(f"{name}-{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return unique


def _key(name: str) -> str:
    name = re.sub(r"^(\d+)\.0+$", r"\1", name)  # a wavelength may be written either way
    return "_".join(name.casefold().replace("_", " ").split())
