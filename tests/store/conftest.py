import pytest

from bot.store.database import Store
from tests.event_loop import LoopClock


@pytest.fixture
async def connect(database_url, tmp_path, virtual_time):
    """Makes a store that is not open yet. Each stands for another process."""
    made = []

    def make(**options):
        made.append(Store(database_url, tmp_path, LoopClock(), **options))
        return made[-1]

    yield make
    for each in made:
        await each.close()


@pytest.fixture
async def store(connect):
    await (store := connect()).open()
    return store
