import pytest

from tests.backends.git.estate import Estate


@pytest.fixture
async def estate(cluster, tmp_path):
    async with Estate(cluster, tmp_path) as made:
        yield made
