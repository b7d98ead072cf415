"""Awkward input stays within the memory limit, and awkward machines do not stop a job."""

import errno
import fcntl
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from scalekpca import Compute, KernelPCA
from scalekpca.errors import LimitError
from scalekpca.runtime import memory
from scalekpca.storage.paths import is_in_memory
from tests.reference import blobs

LIMIT = 600_000_000
MEASURED = """
import sys
from scalekpca.cli.main import main
from scalekpca.runtime.memory import peak_memory
print(main(sys.argv[1:]), peak_memory())
"""


def python(code, *arguments, **environment):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def job(path, *settings):
    """Its status and what it said, once its peak is seen to be within the limit."""
    flags = [f"--set={setting}" for setting in (f"compute.memory_limit={LIMIT}", *settings)]
    done = python(MEASURED, "fit", path, "-o", path.parent / "out", *flags)
    status, peak = map(int, done.stdout.split())
    assert peak <= LIMIT
    return status, done.stderr


def test_a_text_column_far_larger_than_its_file(tmp_path):
    places = np.r_[np.zeros(100, "i4"), 1 + np.arange(29_900, dtype="i4") % 9]
    text = pa.DictionaryArray.from_arrays(places, ["short", *(c * 20_000 for c in "abcdefghi")])
    columns = dict(zip("abcd", blobs(30_000).T, strict=True)) | {"text": text}
    pq.write_table(pa.table(columns), tmp_path / "x.parquet", store_schema=False)
    assert job(tmp_path / "x.parquet", "model.kernel=linear")[0] == 0


def test_long_text_in_the_last_rows(tmp_path):
    text = ["short"] * 2800 + [f"{index}" + "x" * 10**6 for index in range(200)]
    table = pa.table(dict(zip("abcd", blobs(3000).T, strict=True)) | {"text": text})
    pq.write_table(table, tmp_path / "x.parquet", compression="zstd", use_dictionary=False)
    assert job(tmp_path / "x.parquet", "model.kernel=linear")[0] == 0


def test_very_wide_rows(tmp_path):
    rows = np.random.default_rng(0).integers(0, 100, (300, 25_000))
    names = ",".join(f"g{index}" for index in range(25_000))
    np.savetxt(tmp_path / "x.csv", rows, "%d", ",", header=names, comments="")
    assert job(tmp_path / "x.csv", "input.missing_values=[]")[0] == 0


@pytest.mark.parametrize(
    ("cells", "limit"), [(30_000_000, "8,388,608 characters"), (300_000, "may have 200,000")]
)
def test_a_file_with_no_line_break(tmp_path, cells, limit):
    (tmp_path / "x.csv").write_bytes(b"1.5," * cells)
    status, said = job(tmp_path / "x.csv")
    assert status == 2 and limit in said


def test_aliases_cannot_blow_up_a_job(cli):
    nested = ["&a0 [x,x,x]"] + [f"&a{i} [{','.join([f'*a{i - 1}'] * 9)}]" for i in range(1, 10)]
    for value in f"[{', '.join(nested)}]", "&k {sum: [rbf, *k]}", "[" * 5000 + "]" * 5000:
        Path("job.yaml").write_text(f"model: {{kernel: {value}}}")
        for command in ("plan", "job.yaml"), ("fit", "x", "-o", "o", f"--set=model.kernel={value}"):
            status, said = cli(*command)
            assert status == 2 and "aliases" in said


@pytest.mark.skipif(not is_in_memory(Path("/dev/shm")), reason="needs a RAM disk")
def test_a_ram_disk_counts_as_memory(monkeypatch, tmp_path):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        compute = Compute(memory_limit="100MB", kernel_storage="zarr", work_dir=folder)
        with pytest.raises(LimitError, match="RAM disk"):
            KernelPCA(2, kernel="rbf", compute=compute).fit(blobs(9000))
        np.savez_compressed(tmp_path / "x.npz", np.zeros((LIMIT // 80, 10)))
        monkeypatch.setenv("TMPDIR", folder)
        status, said = job(tmp_path / "x.npz")
        assert status == 2 and "RAM disk" in said


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("0::/slurm/job/step", "slurm/job/memory.max"),
        ("4:cpu,memory:/slurm/job/step", "memory/slurm/memory.limit_in_bytes"),
    ],
)
def test_the_default_limit_follows_nested_control_groups(line, file, tmp_path, monkeypatch):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("123000000\n")
    (tmp_path / "own").write_text(line)
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    assert memory.machine_memory.__wrapped__() == 123_000_000


def test_the_default_limit_follows_rlimit_rss():
    code = "import resource as r; r.setrlimit(r.RLIMIT_RSS, (10**9, -1)); import scalekpca as s"
    assert python(code + "; print(s.Compute().limit_bytes)").stdout.strip() == "500000000"


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_a_file_system_without_locks(code, cli, monkeypatch):
    def flock(*_):
        raise OSError(code, "No locks")

    monkeypatch.setattr(fcntl, "flock", flock)
    np.save("x.npy", blobs(50))
    status, said = cli("fit", "x.npy", "-o", "out", "--set=compute.work_dir=work")
    assert status == 0, said
    assert not list(Path("out").glob(".*"))


FITS = """
import numpy as np, scipy.sparse
from scalekpca import KernelPCA
X = scipy.sparse.random_array((60, 500), density=0.1, rng=0)
for kernel in "rbf", "laplacian":
    print(KernelPCA(1, kernel=kernel, gamma=0.1).fit(X).eigenvalues_.round(8))
"""


def test_compiled_variants_share_no_cache_index_and_need_no_room(tmp_path):
    first = python(FITS, NUMBA_CACHE_DIR=str(tmp_path / "roomy"))
    indexes, codes = (list(tmp_path.rglob(f"*.{ending}")) for ending in ("nbi", "nbc"))
    assert len(indexes) == len(codes) >= 3
    full = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (4096, 4096))"
    assert python(full + FITS, NUMBA_CACHE_DIR=str(tmp_path / "full")).stdout == first.stdout
