"""Published results on the cities and Tennessee Eastman data. It fails if one is not met.

python benchmarks/published.py PLACES_CSV TENNESSEE_EASTMAN_FOLDER
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from harness import header, row
from numpy.testing import assert_allclose

from scalekpca import KernelMonitor, KernelPCA

warnings.filterwarnings("ignore", ".* nearly linear")  # as the published width is


def cities(path):
    X = np.loadtxt(path, delimiter=",", skiprows=1)
    model = KernelPCA(0.95, standardize=True).fit(X)
    shares = 100 * model.explained_variance_ratio_[:3]
    assert_allclose(shares, [37.8699, 13.4886, 12.6831], atol=5e-5)
    assert model.n_components_ == 7
    monitor = KernelMonitor(KernelPCA(9, standardize=True)).fit(X)
    t2 = monitor.t2(X)
    assert t2.argmax() == 212 and round(t2.max(), 2) == 192.77 and not monitor.spe(X).any()
    print(f"cities: {shares.round(4)} percent; 7 for 95%; T² {t2.max():.2f} in row 213")


def tennessee_eastman(folder):
    train = np.loadtxt(Path(folder, "d00.dat")).T
    normal, *faults = (np.loadtxt(Path(folder, f"d0{n}_te.dat")) for n in (0, 1, 4))
    model = KernelPCA(0.65, kernel="rbf", gamma=1 / 128**2, standardize=True).fit(train)
    assert model.n_components_ == 16
    print("Tennessee Eastman: 16 components for 65% at gamma 1/128²")

    header("Kernel", "gamma", "Share", "Components", "Fault 1", "Fault 4", "Alarms before them")
    for kernel, gamma, share in (
        ("rbf", "median", 0.85),
        ("rbf", 0.001, 0.85),
        ("linear", None, 0.99),
    ):
        kpca = KernelPCA(share, kernel=kernel, gamma=gamma, standardize=True)
        monitor = KernelMonitor(kpca).fit(train, calibration=normal)
        alarms = np.array([monitor.predict(rows) == -1 for rows in faults])
        rates = [*alarms[:, 160:].mean(axis=1), alarms[:, :160].mean()]
        row(kernel, gamma or "", share, monitor.kpca_.n_components_, *(f"{r:.1%}" for r in rates))
        assert rates[0] >= 0.995 and rates[1] >= 0.43 and rates[2] < 0.01


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    cities(sys.argv[1])
    tennessee_eastman(sys.argv[2])
