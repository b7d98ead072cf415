"""Hiding the secrets of the URLs that we were given, wherever those URLs are repeated.

Other text is never searched for what merely looks like a secret, since labels may be URLs too.
"""

import json
import re
from typing import Any
from urllib.parse import quote, unquote

_HOST = re.compile(r"(\[.*\]|[^:@]*)(:\d*)?")  # with no user before it
_GLOB = re.compile(r"[^=]*\.\w+")  # what follows the ? of part-?.csv
_TELLING_LENGTH = 12  # from which a part of a query is not in other text by chance
_replacements: dict[str, str] = {}


def keep_secret(given: Any) -> None:
    """Note the user, password and query of every URL among these settings."""
    if isinstance(given, dict | list | tuple):
        for value in given.values() if isinstance(given, dict) else given:
            keep_secret(value)
    elif isinstance(given, str):
        for url in re.split(r"::(?=\w+://)", given):
            for secret, shown in _secrets(url).items():
                _replacements.update(dict.fromkeys(_spellings(secret), shown))


def redacted(value: Any) -> Any:
    """Text, or plain data that holds some, without the secrets that were noted."""
    if isinstance(value, dict):
        return {key: redacted(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [redacted(member) for member in value]
    if isinstance(value, str):
        for secret in sorted(_replacements, key=len, reverse=True):
            value = value.replace(secret, _replacements[secret])
    return value


def _secrets(url: str) -> dict[str, str]:
    """Each secret with a little of its surroundings, and what stands in for that."""
    scheme, is_url, rest = url.partition("://")
    if not is_url:
        return {}
    found, authority = {}, re.split("[/?#]", rest)[0]
    # People leave / and ? in passwords, which then seem to end the host's name.
    may_hold_user = rest.partition("?")[0] if "@" in authority else rest
    user = "" if _HOST.fullmatch(authority) else may_hold_user.rpartition("@")[0]
    if user:
        found[f"://{user}@"], rest = "://***@", rest.removeprefix(f"{user}@")
    path, _, query = rest.partition("?")
    if query and (scheme.endswith(("http", "https")) or not _GLOB.fullmatch(query)):
        name = path.rpartition("/")[2]
        found[f"{name}?{query}"] = f"{name}?***"
        # A library may put a folder's query after a file in it, or spell it anew.
        found |= {part: "***" for part in query.split("&") if len(part) >= _TELLING_LENGTH}
    return found


def _spellings(text: str) -> set[str]:
    """As libraries and Python's own quoting may write it."""
    forms = {text, unquote(text), quote(text, safe="%/:=&?@"), quote(unquote(text), "/:=&?@")}
    return forms | {repr(f'"{text}')[2:-1], json.dumps(text)[1:-1]}
