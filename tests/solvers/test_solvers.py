from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from scalekpca.errors import ConvergenceError
from scalekpca.solvers.arpack import solve_arpack
from scalekpca.solvers.base import Goal, Start
from scalekpca.solvers.block import block_width, solve_block
from scalekpca.solvers.krylov import refined

SPECTRA = {
    "fast": 0.7 ** np.arange(200),
    "slow": 1 / np.sqrt(np.arange(1, 201)),
    "flat": np.linspace(1.2, 1, 200),
    "ties": np.repeat(0.8 ** np.arange(40), 5),
    "wide ties": np.repeat(0.5 ** np.arange(20), 10),
    "identity": np.ones(200),
    "mostly negative": np.r_[np.linspace(1, 0.1, 30), -np.linspace(0.1, 20, 170)],
    "rank three": np.r_[3, 2, 1, np.zeros(197)],
}


def solve(solver, spectrum, count, seed, blocks=8, max_iter=None):
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.normal(size=(200, 200)))[0]
    matrix = axes * spectrum @ axes.T
    start = Start(rng.normal(size=(200, block_width(count))))
    goal = Goal(count, 1e-8, 1e-12, max_iter)
    return matrix, solver(matrix.__matmul__, start, goal, blocks * (block_width(count) + count))


def from_lanczos(product, start, goal, capacity):
    return solve_block(product, refined(product, start, goal, capacity, 4), goal, capacity)


@pytest.mark.parametrize("solver", [solve_block, solve_arpack, from_lanczos])
@given(st.sampled_from(list(SPECTRA)), st.integers(1, 14), st.integers(0, 99), st.integers(3, 8))
def test_the_largest_pairs_come_back(solver, name, count, seed, blocks):
    matrix, pairs = solve(solver, SPECTRA[name], count, seed, blocks)
    assert_allclose(pairs.values, SPECTRA[name][:count], atol=1e-10)
    residuals = np.linalg.norm(matrix @ pairs.vectors - pairs.vectors * pairs.values, axis=0)
    assert (residuals <= 1e-8 * np.abs(pairs.values) + 2e-12).all()
    assert_allclose(pairs.residuals, residuals, atol=1e-12)


@pytest.mark.parametrize("solver", [solve_block, solve_arpack])
def test_not_converging_names_the_remedy(solver):
    with pytest.raises(ConvergenceError, match="Raise max_iter or tol"):
        solve(solver, SPECTRA["flat"], 5, 0, max_iter=2)


@pytest.mark.parametrize("spread", [0, 1e-6, 1e-4, 1e-2])
def test_lanczos_misses_no_copy_of_an_eigenvalue(spread):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        copies, count = 1 + spread * rng.random(rng.integers(7, 25)), int(rng.integers(9, 20))
        spectrum = np.sort(np.r_[2, copies, 0.99 * 0.7 ** np.arange(8), rng.random(300) / 1e3])[
            ::-1
        ]
        product, goal = partial(np.multiply, spectrum[:, None]), Goal(count, 1e-4, 1e-9)
        start = Start(rng.normal(size=(len(spectrum), block_width(count))))
        pairs = solve_block(product, refined(product, start, goal, 200, 8), goal, 200)
        assert_allclose(pairs.values, spectrum[:count], rtol=1e-4)


def test_lanczos_multiplies_fewer_vectors():
    spectrum, goal, counts = 1 / np.arange(1, 2001), Goal(60, 1e-4, 1e-12), []
    start = Start(np.random.default_rng(0).normal(size=(2000, block_width(60))))

    def product(vectors):
        counts[-1] += vectors.shape[1]
        return spectrum[:, None] * vectors

    for solver in (solve_block, from_lanczos):
        counts.append(0)
        assert_allclose(solver(product, start, goal, 450).values, spectrum[:60], rtol=1e-6)
    assert counts[1] < counts[0] / 2
