"""What a user would run in our place. As a script, it does one of these from file to file.

python benchmarks/peers.py NAME GAMMA ROWS.parquet NEW_ROWS.parquet OUT.parquet
"""

import sys

import numpy as np
from harness import peak
from sklearn.decomposition import PCA, KernelPCA

ARPACK = {"kernel": "rbf", "eigen_solver": "arpack", "tol": 1e-4}


def exact(X, gamma, **_):
    return KernelPCA(10, gamma=gamma, **ARPACK).fit_transform(X)


def transform(X, gamma, new, **_):
    return KernelPCA(10, gamma=gamma, **ARPACK).fit(X).transform(new)


def nystrom(X, gamma, landmarks=600, seed=0, k=10, **_):
    from sklearn.kernel_approximation import Nystroem

    features = Nystroem(gamma=gamma, n_components=landmarks, random_state=seed).fit_transform(X)
    return PCA(k, svd_solver="covariance_eigh").fit_transform(features)


def monitor(X, gamma, new, **_):
    from pyod.models.kpca import KPCA

    return KPCA(n_components=10, gamma=gamma, **ARPACK).fit(X).decision_function(new)


def denoise(X, gamma, new, **_):
    model = KernelPCA(32, gamma=gamma, fit_inverse_transform=True, alpha=1e-4, **ARPACK).fit(X)
    return model.inverse_transform(model.transform(new))


def fisher(X, gamma, y, new):
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.kernel_approximation import Nystroem
    from sklearn.pipeline import make_pipeline

    features = Nystroem(gamma=gamma, n_components=3000, random_state=0)
    classifier = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=1e-4)
    return make_pipeline(features, classifier).fit(X, y).predict(new)


def clustering(X, gamma, **_):
    from sklearn.cluster import KMeans

    return KMeans(2, random_state=0).fit_predict(nystrom(X, gamma, landmarks=100, k=2))


def tune(X, gamma, y, **_):
    """Ten widths from an eighth of `gamma` up, by three folds of 1,000 rows; then all rows."""
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline

    steps = make_pipeline(KernelPCA(2, **ARPACK), LinearDiscriminantAnalysis())
    widths = {"kernelpca__gamma": gamma * 2.0 ** np.arange(-3, 7)}
    search = GridSearchCV(steps, widths, cv=3, refit=False).fit(X[:1000], y[:1000])
    return steps.set_params(**search.best_params_)[0].fit_transform(X)


def flights_csv(source, target, landmarks, seed):
    """The raw flights table to scores, with dropped rows kept in place."""
    import pandas as pd
    from sklearn.preprocessing import StandardScaler

    table = pd.read_csv(source, engine="pyarrow")
    numbers = table.select_dtypes("number").dropna()
    X = StandardScaler().fit_transform(numbers).astype(np.float32)
    scores = pd.DataFrame(nystrom(X, 1 / 13, int(landmarks), int(seed)), numbers.index)
    scores.reindex(table.index).add_prefix("pc").to_parquet(target)


def _between_files(name, gamma, source, more, target):
    import pandas as pd

    tables = pd.read_parquet(source), pd.read_parquet(more)
    X, new = (np.ascontiguousarray(table.filter(like="x")) for table in tables)  # as it likes best
    y = tables[0]["label"].to_numpy() if "label" in tables[0] else None
    result = globals()[name](X, float(gamma), y=y, new=new)
    pd.DataFrame(result).add_prefix("out").to_parquet(target)


if __name__ == "__main__":
    flights_csv(*sys.argv[2:]) if sys.argv[1] == "flights_csv" else _between_files(*sys.argv[1:])
    print(peak())
