import pytest
from hypothesis import settings

import wsn_agents
from experiments import reference

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of reference data. A test that asks for it is skipped where it is absent."""
    if reference.ABSENT:
        pytest.skip(reference.ABSENT)
    return reference.FOLDER


@pytest.fixture(scope="session")
def cases(shared):
    return reference.module("cases")


@pytest.fixture(scope="session")
def fields(shared):
    return reference.module("fields")


@pytest.fixture(scope="module")
def ray_cluster():
    """The product's own silent Ray, kept up for one file of tests."""
    with wsn_agents.ray_session():
        yield
