"""From a raw CSV to results: python benchmarks/files.py [peer] [tenfold] [start]"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import datasets
import numpy as np
from harness import best_of, error, header, main, row, run_job
from nystrom import true_values

# The constant `year` column is left in, as a first run would leave it; it changes no distance.
JOB = "input.missing=drop", f"model.gamma={1 / 13}"
SCRIPT = """
import sys, numpy as np, pandas as pd
from sklearn.decomposition import PCA
from sklearn.kernel_approximation import Nystroem
from sklearn.preprocessing import StandardScaler
source, target, landmarks, seed = sys.argv[1:]
table = pd.read_csv(source, engine="pyarrow")
numbers = table.select_dtypes("number").dropna()
X = StandardScaler().fit_transform(numbers).astype(np.float32)
features = Nystroem(gamma=1 / 13, n_components=int(landmarks), random_state=int(seed))
pca = PCA(10, svd_solver="covariance_eigh")
scores = pd.DataFrame(pca.fit_transform(features.fit_transform(X)), numbers.index)
scores.reindex(table.index).add_prefix("pc").to_parquet(target)
print((pca.explained_variance_ * (len(X) - 1)).tolist())
"""


def script(landmarks, seed):
    with tempfile.TemporaryDirectory() as folder:
        arguments = [datasets.path("flights.csv"), f"{folder}/x.parquet", landmarks, seed]
        command = [sys.executable, "-c", SCRIPT, *map(str, arguments)]
        seconds, printed = best_of(1, subprocess.check_output, command)
    return seconds, json.loads(printed)


def job(settings, seed):
    seconds, summary = run_job(
        datasets.path("flights.csv"), *JOB, *settings, f"model.random_state={seed}"
    )
    return seconds, summary["eigenvalues"]


def peer():
    """Medians over three seeds. The script gets the fewest landmarks that match our error."""
    true = true_values("flights", datasets.load("flights"), 10, kernel="rbf", gamma=1 / 13)

    def measure(tool, setting):
        runs = [tool(setting, seed) for seed in range(3)]
        return np.median([(seconds, error(values, true)) for seconds, values in runs], axis=0)

    header("scalekpca fit", "Error", "Time", "Script's landmarks", "Error", "Time", "Ratio")
    for settings, least in [((), 500), (("model.n_landmarks=700",), 900)]:
        ours, target = measure(job, settings)
        for landmarks in range(least, 3000, 100):
            theirs, wrong = measure(script, landmarks)
            if wrong <= target:
                break
        name, ratio = settings[0] if settings else "defaults", f"{theirs / ours:.1f}x"
        row(
            name,
            f"{target:.1e}",
            f"{ours:.1f} s",
            landmarks,
            f"{wrong:.1e}",
            f"{theirs:.1f} s",
            ratio,
        )


def tenfold():
    header("CSV", "Rows", "Time", "Process peak, of 600 MB")
    names, body = datasets.path("flights.csv").read_text().split("\n", 1)
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "x.csv")).write_text(f"{names}\n{body * copies}")
            seconds, summary = run_job(path, *JOB, "compute.memory_limit=600MB")
            size = f"{path.stat().st_size / 1e6:.0f} MB"
        peak = f"{summary['peak_memory_bytes'] / 1e6:.0f} MB"
        row(size, f"{summary['n_samples']:,}", f"{seconds:.1f} s", peak)


def start():
    seconds, _ = best_of(5, subprocess.check_output, [sys.executable, "-m", "scalekpca", "--help"])
    print(f"\nscalekpca --help: {seconds:.2f} s")


if __name__ == "__main__":
    main(peer, tenfold, start)
