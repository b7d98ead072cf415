import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from scalekpca import Compute
from scalekpca.lowrank.sketch import leverage_sample
from scalekpca.points import squared_norms
from scalekpca.prepare.problem import prepare_problem
from scalekpca.prepare.sampling import draw_pool
from scalekpca.prepare.settings import Settings
from scalekpca.rows.source import Rows
from scalekpca.runtime.session import open_session
from tests.hard_cases import two_small_clusters


@pytest.fixture
def session():
    with open_session(Compute()) as session:
        yield session


def test_rare_groups_are_sampled_even_when_one_of_their_rows_is_a_scout_landmark(session):
    rows, settings = Rows.of(two_small_clusters()), Settings(kernel="rbf", gamma=0.02)
    for seed in range(60):
        rng = np.random.default_rng(seed)
        pool = leverage_sample(prepare_problem(rows, settings, rng, session), 8, 3000, rng, session)
        for sample in (pool.first(0.7), pool.last(0.3)):
            assert ((sample.points > 30).sum(axis=0) >= 3).all(), seed


def test_weights_estimate_totals_without_bias_whatever_the_chunks(session):
    X = np.random.default_rng(0).standard_t(2, (20_000, 1))

    def draw(array, seed):
        return draw_pool(Rows.of(array), squared_norms, 300, np.random.default_rng(seed), session)

    for part in ("first", "last"):
        samples = [getattr(draw(X, seed), part)(0.5) for seed in range(40)]
        assert np.mean([s.weights.sum() for s in samples]) == pytest.approx(len(X), 0.04)
        assert np.mean([s.weights @ s.points**2 for s in samples]) == pytest.approx(
            (X**2).sum(), 0.04
        )
    assert_array_equal(draw(da.from_array(X, chunks=777), 0).points, draw(X, 0).points)
