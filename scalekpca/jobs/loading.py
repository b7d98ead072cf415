"""Reading job files and --set overrides, with errors that name the line."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, YAMLError
from ruamel.yaml.error import MarkedYAMLError

from scalekpca.errors import InputError, SettingError
from scalekpca.jobs.schema import OPTIONAL, Job
from scalekpca.redacting import keep_secret

_MOST_VALUES = 500_000  # in a job: enough to name every column of the widest table
_PATHS = [
    ("input", "path"),
    ("output", "dir"),
    ("compute", "work_dir"),
    ("compute", "scheduler"),
    ("monitor", "calibration"),
]


def load_job(path: Path, overrides: Sequence[str] = ()) -> Job:
    """Paths in the file start at its folder; paths in overrides at the current one."""
    try:
        content = path.read_bytes()
        document = _loaded(content, str(path))
    except OSError as error:
        raise InputError(f"The job file {path} cannot be read: {error.strerror}.") from None
    except YAMLError as error:
        raise InputError(_syntax_message(path, error)) from None
    if not isinstance(document, dict):
        raise InputError(
            f"{path} is not a job file, which has the sections `input:` and `output:`. To fit a "
            "data file, use `scalekpca fit`."
        )
    _anchor_paths(document, path.parent)
    try:
        return build_job(document, overrides)
    except SettingError as error:
        line = _line_of(_yaml().compose(content), error.path)
        raise InputError(f"{path}, line {line}: {error}") from None


def build_job(document: dict[Any, Any], overrides: Sequence[str]) -> Job:
    changed = {_override(document, text): text for text in overrides}
    _anchor_paths(document, Path())
    try:
        return Job(**_without_empty_sections(document))
    except SettingError as error:
        for keys, text in changed.items():
            if error.path == keys or (error.path == keys[:1] and keys[0] not in Job.model_fields):
                raise InputError(f"--set {text}: {error}") from None
        raise


def _yaml() -> YAML:
    return YAML(typ="safe", pure=True)


def _loaded(content: str | bytes, source: str) -> Any:
    """A few nested aliases can stand for billions of values, so they are counted first."""
    sizes: dict[int, int] = {}

    def size(node: Any) -> int:
        if id(node) not in sizes:
            sizes[id(node)] = _MOST_VALUES  # for an alias within what it names
            members: Any = node.value if isinstance(node.value, list) else []
            members = chain.from_iterable(members) if isinstance(node, MappingNode) else members
            sizes[id(node)] = 1 + sum(map(size, members))
        return sizes[id(node)]

    try:
        if (root := _yaml().compose(content)) is None or size(root) < _MOST_VALUES:
            return _yaml().load(content)
    except RecursionError:
        pass
    raise InputError(
        f"{source} is nested without end, or holds more than {_MOST_VALUES:,} values once its "
        "aliases are written out. Remove the aliases."
    )


def _without_empty_sections(document: dict[Any, Any]) -> dict[str, Any]:
    document = {name: {} if name in OPTIONAL and s is None else s for name, s in document.items()}
    return {
        str(name): {str(k): v for k, v in section.items()} if isinstance(section, dict) else section
        for name, section in document.items()
        if section is not None or name not in Job.model_fields
    }


def _override(document: dict[Any, Any], text: str) -> tuple[str, ...]:
    name, equals, value = text.partition("=")
    keys = tuple(name.strip().split("."))
    if equals and keys[0] in OPTIONAL and len(keys) == 1 and value.strip() == "{}":
        document[keys[0]] = document.get(keys[0]) or {}
        return keys
    if not equals or len(keys) != 2:
        raise InputError(f"--set {text}: write it as section.key=value, as in model.gamma=0.1.")
    if not isinstance(document.get(keys[0]), dict):
        document[keys[0]] = {}
    try:
        document[keys[0]][keys[1]] = _loaded(value, f"--set {name}")
    except YAMLError:
        document[keys[0]][keys[1]] = value  # such as *.csv
    return keys


def _anchor_paths(document: dict[Any, Any], folder: Path) -> None:
    more = document.get("transform")
    for name, key in _PATHS + [
        ("transform", key) for key in (more if isinstance(more, dict) else ())
    ]:
        section = document.get(name)
        value = section.get(key) if isinstance(section, dict) else None
        if name == "compute" and key == "scheduler" and not str(value).endswith(".json"):
            continue
        value = value.removeprefix("file://") if isinstance(value, str) else value
        keep_secret(value)
        if section and value and type(value) in (str, int) and "://" not in str(value):
            section[key] = str((folder / Path(str(value)).expanduser()).resolve())


def _line_of(node: Any, keys: tuple[str, ...]) -> int:
    """The line of the setting, or of the section that lacks it."""
    line = node.start_mark.line
    for key in keys:
        entries = node.value if isinstance(node, MappingNode) else []
        for name, value in entries:
            if name.value == key:
                line, node = name.start_mark.line, value
                break
        else:
            break
    return line + 1


def _syntax_message(path: Path, error: YAMLError) -> str:
    if not isinstance(error, MarkedYAMLError) or error.problem_mark is None:
        return f"{path} is not a job file in UTF-8 text. To fit a data file, use `scalekpca fit`."
    remedy = "Indent with spaces, and quote values that hold : # or *."
    if "duplicate key" in error.problem:
        remedy = "Keep one of the two."
    problem = error.problem.partition(" with value")[0]  # which may be a secret
    return f"{path}, line {error.problem_mark.line + 1}: {problem}. {remedy}"
