import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from scalekpca import Compute, KernelPCA, check_kernel, load, open_kernel
from scalekpca.errors import InputError, ScaleKPCAWarning
from scalekpca.kernels import RBF, BlockKernel, Constructed, Laplacian, Linear, Polynomial, Sigmoid
from tests.reference import Reference, blobs, kernel_matrix

X, NEW = blobs(2100) + 3, blobs(20, seed=1) + 3


class Cauchy(BlockKernel):
    positive = True

    def block(self, a, b):
        return 1 / (1 + ((a[:, None] - b) ** 2).sum(axis=2) / 10)


def lopsided(a, x):
    return np.sin(a[0] * x[1] / 9) + x[2] / 5


def over_anchors(similarity):
    return lambda A, B: similarity(X[:6], A).T @ similarity(X[:6], B).copy()


def named(kernel, gamma=None, **more):
    return lambda A, B: kernel_matrix(A, B, kernel, gamma, **more)


rbf, linear = named("rbf", 0.1), named("linear")
BUILT = {
    "sum": (RBF(0.1) + np.float64(0.01) * Linear(), lambda A, B: rbf(A, B) + 0.01 * linear(A, B)),
    "product": (Linear() * RBF(0.1), lambda A, B: linear(A, B) * rbf(A, B)),
    "nested": (
        (Laplacian(0.02) * RBF(0.1) + Polynomial(0.01, degree=2)) * 3,
        lambda A, B: (
            3 * (named("laplacian", 0.02)(A, B) * rbf(A, B) + named("poly", 0.01, degree=2)(A, B))
        ),
    ),
    "block": (Cauchy() + RBF(0.1), lambda A, B: Cauchy().block(A, B) + rbf(A, B)),
    "of an indefinite kernel": (
        Constructed(Sigmoid(0.1, -3), X[:6]),
        over_anchors(named("sigmoid", 0.1, coef0=-3)),
    ),
    "of a function": (
        Constructed(lopsided, X[:6]),
        over_anchors(lambda A, B: np.sin(np.outer(A[:, 0], B[:, 1]) / 9) + B[:, 2] / 5),
    ),
}


@pytest.mark.parametrize("name", BUILT)
def test_built_kernels_are_fitted_stored_and_saved(name, tmp_path):
    kernel, formula = BUILT[name]
    reference = Reference(X[:900], kernel=formula)
    compute = Compute(kernel_storage="zarr", work_dir=tmp_path)
    model = KernelPCA(3, kernel=kernel, tol=1e-5, compute=compute).fit(X[:900])
    reference.assert_solved_by(model, 1e-5)
    assert_allclose(open_kernel(tmp_path / "kernel.zarr"), reference.K, rtol=1e-4, atol=1e-5)
    rough = KernelPCA(3, kernel=kernel, method="nystrom").fit(X[:900])
    assert_allclose(rough.eigenvalues_, reference.values[:3], rtol=0.02)

    model.save(tmp_path / "model")
    own = {"kernel": kernel} if name in ("block", "of a function") else {}
    assert_allclose(load(tmp_path / "model", **own).transform(NEW), model.transform(NEW))
    assert_allclose(model.transform(NEW), reference.scores(NEW, 3), rtol=1e-3, atol=1e-4)
    if own:
        with pytest.raises(InputError, match="your own kernel"):
            load(tmp_path / "model")
        with pytest.raises(InputError, match="lacks"):
            load(tmp_path / "model", kernel=RBF())


def test_a_block_kernel_runs_tiled_on_workers(client):
    model = KernelPCA(3, kernel=Cauchy(), compute=Compute(scheduler=client)).fit(X)
    Reference(X, kernel=Cauchy().block).assert_solved_by(model, 1e-4)


def test_anchors_are_in_the_inputs_units_and_parts_take_their_own_median():
    Z = (X[:300] - X[:300].mean(axis=0)) / X[:300].std(axis=0)
    gamma = 1 / np.median(np.abs(Z[:, None] - Z).sum(axis=2)[np.triu_indices(300, 1)])
    features = kernel_matrix(Z, Z[:6], "laplacian", gamma)
    model = KernelPCA(3, kernel=Constructed(Laplacian("median"), X[:6]), standardize=True)
    assert_allclose(
        model.fit(X[:300]).eigenvalues_, Reference(features, kernel="linear").values[:3]
    )


def test_other_anchors_do_not_reuse_a_stored_kernel(tmp_path):
    compute = Compute(kernel_storage="zarr", work_dir=tmp_path)
    for anchors in (X[:400], np.vstack([X[:200], X[400:600]])):
        model = KernelPCA(2, kernel=Constructed(RBF(0.1), anchors), compute=compute).fit(X[:350])
        expected = Reference(rbf(X[:350], anchors), kernel="linear").values[:2]
        assert_allclose(model.eigenvalues_, expected)


@pytest.mark.parametrize("kernel", ["rbf", "exponential", "laplacian"])
@pytest.mark.parametrize("sparse", [False, True])
def test_median_is_of_the_kernels_own_distance(kernel, sparse):
    rows = np.hstack([X[:100], np.zeros((100, 500))])[np.r_[:100, [0] * 100]]
    distances = -np.log(kernel_matrix(rows, rows, kernel, 0.01)) / 0.01
    model = KernelPCA(2, kernel=kernel, gamma="median")
    model.fit(scipy.sparse.csr_array(rows) if sparse else rows)
    assert model.gamma_ == pytest.approx(1 / np.median(distances[distances > 1e-9]))


def test_a_job_builds_the_same_kernel(cli, tmp_path):
    np.save("X.npy", X[:300])
    (tmp_path / "job.yaml").write_text("""
input: {path: X.npy}
output: {dir: out, format: npy}
model:
  standardize: false
  n_components: 3
  kernel:
    sum:
      - {name: rbf, gamma: 0.1}
      - {name: linear, weight: 0.01}
""")
    status, said = cli("run", "job.yaml")
    assert status == 0 and "Warning" not in said
    expected = Reference(X[:300], kernel=BUILT["sum"][1]).scores(X[:300], 3)
    assert_allclose(np.load("out/embedding.npy"), expected, atol=1e-9)
    status, said = cli("run", "job.yaml", "--set=model.kernel={product: [{name: rbf, gama: 1}]}")
    assert status == 2 and "Did you mean 'gamma'" in said


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: -1 * RBF(), "positive number"),
        (lambda: RBF("wide"), "gamma must be"),
        (lambda: Constructed(lopsided, [1, 2]), "anchors must be"),
        (lambda: Constructed(lopsided, [[1, 2]]), "anchors have 2 features"),
        (lambda: RBF, "not its class"),
        (lambda: lopsided, "not symmetric"),
        (lambda: np.multiply, "returns one number"),
    ],
)
def test_what_is_no_kernel_is_refused(build, message):
    with pytest.raises(InputError, match=message):
        KernelPCA(2, kernel=build()).fit(X[:30])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kernel": "laplacian", "gamma": 50}, "nearly the identity"),
        ({"kernel": "rbf", "gamma": 1e-5}, "nearly linear"),
        ({"kernel": "poly", "gamma": 1e-6}, "nearly linear"),
    ],
)
def test_a_useless_width_draws_a_gamma_to_try(settings, message):
    with pytest.warns(ScaleKPCAWarning, match=message) as caught:
        KernelPCA(2, **settings).fit(X[:200])
    suggested = float(str(caught[0].message).rpartition("about ")[2].rstrip("."))
    KernelPCA(2, **settings | {"gamma": suggested}).fit(X[:200])  # a warning would be an error


def test_a_useless_part_is_noticed_too():
    with pytest.warns(ScaleKPCAWarning, match="nearly the identity"):
        KernelPCA(2, kernel=sum([RBF(1e4) * Laplacian() / 2])).fit(X[:200])


def test_check_kernel():
    assert check_kernel(Linear() + RBF("median"), X).positive_semidefinite
    assert check_kernel(Constructed(lopsided, 5), X, sample_size=40).positive_semidefinite
    assert not check_kernel(lopsided, X, sample_size=40).symmetric
    K = kernel_matrix(X[:200] - 3, X[:200] - 3, "sigmoid", 0.5)
    values = np.linalg.eigvalsh(K)
    for found in (check_kernel("sigmoid", X[:200] - 3, gamma=0.5), check_kernel("precomputed", K)):
        assert found.symmetric and not found.positive_semidefinite
        assert found.smallest_eigenvalue == pytest.approx(values[0])
        assert found.negative_mass == pytest.approx(-values[values < 0].sum() / abs(values).sum())


def test_what_has_no_meaning_under_an_indefinite_kernel_is_refused():
    settings = {"kernel": "logistic", "gamma": 1}
    with pytest.warns(ScaleKPCAWarning, match="indefinite"):
        model = KernelPCA(3, **settings).fit(blobs(400))
    Reference(blobs(400), **settings).assert_solved_by(model, 1e-10)
    with pytest.raises(InputError, match="indefinite"):
        model.reconstruction_error(NEW)
    with pytest.raises(InputError, match="indefinite"):
        KernelPCA(0.9, **settings).fit(blobs(400))


def test_changing_your_kernel_leaves_a_fitted_model_alone():
    parameters = {"width": 1.0}
    model = KernelPCA(
        2, kernel=lambda x, y, width: np.exp(x @ y / width / 50), kernel_params=parameters
    )
    scores = model.fit_transform(X[:20])
    parameters["width"] = 9.0
    assert_allclose(model.transform(X[:20]), scores)

    class Scaled(BlockKernel):
        factor = 1

        def block(self, a, b):
            return self.factor * a @ b.T

    scores = model.set_params(kernel=(kernel := Scaled()), kernel_params=None).fit_transform(X[:20])
    kernel.factor = 2
    assert_allclose(model.transform(X[:20]), scores)


def test_anchors_with_their_columns_in_another_order_are_refused():
    frame = pd.DataFrame(X[:50], columns=list("abcd"))
    for settings in (
        {"kernel": Constructed(RBF(), frame[list("dcba")])},
        {"landmarks": frame[list("dcba")]},
    ):
        with pytest.raises(InputError, match="same order"):
            KernelPCA(2, **settings).fit(frame)
