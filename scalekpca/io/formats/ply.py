"""The vertices of a PLY point cloud or mesh."""

from collections.abc import Iterator
from pathlib import Path

from scalekpca.io.formats.opening import Opening
from scalekpca.io.table.cells import Batch, record_batches


def read_ply(path: Path, opening: Opening) -> Iterator[Batch]:
    plyfile = opening.extra("plyfile", "ply")
    with path.open("rb") as file:
        head = file.read(4096)
    if b"format ascii" in head or b"property list" in head:  # others are mapped, not loaded
        opening.scratch.require_memory(f"Loading {opening.source}", 6 * path.stat().st_size)
    try:
        vertices = plyfile.PlyData.read(path)["vertex"].data
    except (plyfile.PlyParseError, KeyError) as error:
        raise ValueError(f"no vertices can be read ({error})") from None
    # Coordinates first, so that they are the default features.
    names = sorted(vertices.dtype.names, key=lambda name: name not in ("x", "y", "z"))
    names = [name for name in names if vertices.dtype[name].kind in "iuf"]
    return record_batches(vertices[names], opening.source)
