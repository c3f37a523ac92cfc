import pytest

from support.dask import use_synchronous_scheduler


@pytest.fixture
def synchronous_scheduler():
    with use_synchronous_scheduler():
        yield
