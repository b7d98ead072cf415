"""Code written for scikit-learn's KernelPCA runs after changing the import."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import decomposition
from sklearn.datasets import make_circles
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from scalekpca import KernelFisher, KernelPCA
from tests.hard_cases import B, C
from tests.reference import kernel_matrix

pytestmark = pytest.mark.filterwarnings("ignore::scalekpca.errors.ScaleKPCAWarning")
TRANSFORMERS = [
    KernelPCA(),
    KernelPCA(2, kernel="rbf", fit_inverse_transform=True),
    KernelPCA(2, kernel="rbf", method="nystrom"),
    KernelFisher(),
]


@estimator_checks.parametrize_with_checks(
    [*TRANSFORMERS, KernelPCA(2, kernel="precomputed"), KernelFisher("linear")]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("estimator", TRANSFORMERS)
@pytest.mark.parametrize(
    "check",
    [
        "dataframe_column_names_consistency",
        "get_feature_names_out_error",
        "transformer_get_feature_names_out",
        "transformer_get_feature_names_out_pandas",
        "set_output_transform",
        "set_output_transform_pandas",
        "global_output_transform_pandas",
    ],
)
def test_checks_of_names_and_output(estimator, check):
    getattr(estimator_checks, f"check_{check}")(type(estimator).__name__, estimator)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid", "cosine", np.dot])
def test_every_parameter_attribute_and_method(kernel):
    theirs = decomposition.KernelPCA(3, kernel=kernel, fit_inverse_transform=True, n_jobs=1).fit(
        B[:80]
    )
    ours = pickle.loads(pickle.dumps(KernelPCA(**theirs.get_params()).fit(B[:80])))
    assert all(hasattr(ours, name) for name in dir(theirs) if not name.startswith("_"))
    for name in ("eigenvalues_", "eigenvectors_", "X_fit_", "gamma_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9)
    assert_allclose(ours.transform(B[80:]), theirs.transform(B[80:]), atol=1e-9)


def test_remove_zero_eig_and_copy_X():
    assert KernelPCA(4, remove_zero_eig=True).fit_transform(C).shape == (4, 2)
    for copy in (True, False):
        assert np.shares_memory(KernelPCA(2, kernel="rbf", copy_X=copy).fit(B).X_fit_, B) != copy


def test_float32_stays_float32_unless_it_would_overflow():
    X = B.astype(np.float32)
    model = KernelPCA(2, kernel="rbf", fit_inverse_transform=True)
    assert model.inverse_transform(model.fit_transform(X)).dtype == model.transform(X).dtype == "f4"
    assert np.isfinite(KernelPCA(2, kernel="poly", degree=10).fit_transform(X * 1e4)).all()


def test_grid_search_in_a_pipeline():
    X, y = make_circles(200, noise=0.05, factor=0.3, random_state=0)
    pipeline = make_pipeline(KernelPCA(2, kernel="rbf"), LogisticRegression())
    search = GridSearchCV(pipeline, {"kernelpca__gamma": np.array([0, 0.1, 4])}).fit(X, y)
    assert search.best_params_["kernelpca__gamma"] == 4 and search.best_score_ == 1
    given = GridSearchCV(pipeline, {"kernelpca__kernel": ["precomputed"]})
    pipeline.set_params(kernelpca__kernel="precomputed")
    assert given.fit(kernel_matrix(X, X, gamma=4), y).best_score_ == 1
