from collections.abc import Iterator

import pytest
from loopback import Model, Registry, serve


@pytest.fixture(scope="session")
def registry() -> Iterator[str]:
    with serve(Registry) as address:
        yield address


@pytest.fixture(scope="session")
def model() -> Iterator[str]:
    with serve(Model) as address:
        yield address
