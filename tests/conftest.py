import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.hard_cases", "tests.reference")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def client():
    """Two real worker processes. Not the default client, so other tests stay on threads."""
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="session", autouse=True)
def _one_blas_thread():
    """Parallel test processes would otherwise spin against each other's BLAS threads."""
    import scipy.linalg  # noqa: F401
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        yield


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run the command line in a scratch folder; returns its status and all that it printed."""
    from scalekpca.cli.main import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, "".join(capsys.readouterr())

    return run
