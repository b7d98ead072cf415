import pytest

from scalekpca import Compute
from scalekpca.io.dataset import Input
from scalekpca.jobs import files
from scalekpca.runtime.session import open_session


@pytest.fixture
def read():
    """Open an input as a job would."""
    with open_session(Compute()) as session:
        yield lambda path, **options: files.read(Input(path=str(path), **options), session)
