"""Which files are our results. A record of what we wrote decides that, never a file's looks.

A job's record is in its summary. A single output has a hidden one beside it.
"""

import json
from pathlib import Path
from typing import Any

import google_crc32c

from scalekpca.storage.checkpoints import digest
from scalekpca.storage.paths import files_below, is_litter

SUMMARY, SUMMARY_FORMAT = "summary.json", "scalekpca-summary"
_RECORD_FORMAT = "scalekpca-record"
_READ_BYTES = 2**23
_COPYING_SECONDS = 60  # by which a summary's own files may seem younger than it


def content_digest(path: Path) -> str:
    """Of a file, or of all files in a folder but the litter of desktops."""
    parts: list[object] = []
    for name, file in sorted(files_below(path).items()):
        if not is_litter(Path(name).name):
            total = 0
            with file.open("rb") as stream:
                while block := stream.read(_READ_BYTES):
                    total = google_crc32c.extend(total, block)
                parts += [name, stream.tell(), total]
    return digest(*parts)


def record_name(name: str) -> str:
    return f".{name}.scalekpca"


def write_record(path: Path, output: Path) -> None:
    record = {"format": _RECORD_FORMAT, "version": 1, "digest": content_digest(output)}
    path.write_text(json.dumps(record))


def job_results(folder: Path) -> set[str]:
    """The files that an earlier job wrote here, as far as they are still as it left them."""
    summary = _read(folder / SUMMARY, SUMMARY_FORMAT)
    listed = set(summary.get("files", ())) and set(summary["files"]) & _names(folder)
    return {name for name in listed if _as_summarized(folder / name, summary)}


def is_result(path: Path) -> bool:
    """Whether a job or `scalekpca transform` wrote this file, and it is unchanged."""
    record = _read(path.parent / record_name(path.name), _RECORD_FORMAT)
    if record and path.exists() and record.get("digest") == content_digest(path):
        return True
    summary = _read(path.parent / SUMMARY, SUMMARY_FORMAT)
    return path.name in summary.get("files", ()) and path.exists() and _as_summarized(path, summary)


def recorded_names(folder: Path) -> set[str]:
    """The names for which `is_result` may hold, found without reading any result."""
    records = (name[1:].removesuffix(".scalekpca") for name in _names(folder) if name[0] == ".")
    return {*records, *_read(folder / SUMMARY, SUMMARY_FORMAT).get("files", ())}


def _as_summarized(path: Path, summary: dict[str, Any]) -> bool:
    if path.name == SUMMARY:
        return True
    if "digests" in summary:
        return summary["digests"].get(path.name) == content_digest(path)
    # Summaries before 0.5.0 only list their files, which were all written before them.
    latest = (path.parent / SUMMARY).stat().st_mtime + _COPYING_SECONDS
    return all(file.stat().st_mtime <= latest for file in files_below(path).values())


def _names(folder: Path) -> set[str]:
    try:
        return {entry.name for entry in folder.iterdir()}
    except OSError:
        return set()


def _read(path: Path, form: str) -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes())
        return record if record["format"] == form else {}
    except (OSError, ValueError, KeyError, TypeError):
        return {}
