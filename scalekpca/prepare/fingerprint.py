"""A digest of every cell of the input, so that work kept for other data is never used."""

from scalekpca.points import is_sparse
from scalekpca.rows.source import Rows
from scalekpca.runtime.session import Session
from scalekpca.storage.checkpoints import digest
from scalekpca.tiling import round_up, spans

_BLOCK = 256  # rows hashed together. Tasks hold whole blocks, so their size does not matter.


def fingerprint(rows: Rows, session: Session) -> str:
    size = round_up(max(session.resources().rows_per_task(rows, 0, 0), rows.chunk_rows), _BLOCK)
    tasks = [(rows.part(span),) for span in spans(len(rows), size)]
    return digest("".join(session.executor.gather("Reading", block_digests, tasks)))


def block_digests(rows: Rows) -> str:
    raw = rows.read()
    blocks = (raw[span] for span in spans(len(rows), _BLOCK))
    if is_sparse(raw):
        return "".join(digest(b.shape, b.data, b.indices, b.indptr) for b in blocks)
    return "".join(map(digest, blocks))
