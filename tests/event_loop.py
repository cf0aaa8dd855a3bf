"""A pytest plugin: an event loop that can run on virtual time, and that no test may leave tasks on.

On virtual time the clock stands still while anything runs, in the loop or in a thread that it waits for,
and jumps to the next timer when all is idle. So a hold of a minute costs next to nothing, and a busy
machine cannot make a deadline pass. A real server keeps its own time, so tests with one cannot use it.
"""

import asyncio
import inspect
import selectors
import sys
import time
from datetime import UTC, datetime, timedelta

import pytest

THREADED = "asyncio.futures"  # the module that makes a future for a thread to complete
TICK = 1e-6  # no two readings are equal, as on a real clock
# The kernel may deliver a loopback packet a moment late, so each stretch of virtual time takes a real one.
STRETCH, MOMENT = 0.1, 0.001
VIRTUAL_START = datetime(2026, 3, 2, 9, tzinfo=UTC)


class _Selector(selectors.DefaultSelector):
    now = None  # None on real time

    def __init__(self):
        super().__init__()
        self.in_threads, self._skipped = set(), 0

    def select(self, timeout=None):
        if self.now is None or not timeout:
            return super().select(timeout)
        if self.in_threads:
            return super().select(None)
        step = min(timeout, STRETCH)
        stretches, self._skipped = divmod(self._skipped + step, STRETCH)
        if not (events := super().select(stretches * MOMENT)):
            self.now += step
        return events


class Loop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.timekeeper = _Selector()
        super().__init__(self.timekeeper)

    @property
    def virtual(self):
        return self.timekeeper.now is not None

    def use_virtual_time(self):
        self.timekeeper.now = self.virtual_since = self.time()

    def time(self):
        if not self.virtual:
            return time.monotonic()
        self.timekeeper.now += TICK
        return self.timekeeper.now

    async def subprocess_exec(self, *arguments, **options):
        assert not self.virtual, "Another process keeps its own time. Mark this test `real_time`."
        return await super().subprocess_exec(*arguments, **options)

    def create_future(self):
        future = super().create_future()
        if sys._getframe(1).f_globals["__name__"] == THREADED:
            self.timekeeper.in_threads.add(future)
            future.add_done_callback(self.timekeeper.in_threads.discard)
        return future


class LoopClock:
    """The running loop's time as a date, plus whatever a test has skipped, or has `stepped` the date by."""

    def __init__(self):
        self._loop, self.ahead, self.stepped = asyncio.get_running_loop(), timedelta(), timedelta()
        virtual = getattr(self._loop, "virtual", False)
        date, reading = (
            (VIRTUAL_START, self._loop.virtual_since) if virtual else (datetime.now(UTC), time.monotonic())
        )
        self._zero = date - timedelta(seconds=reading)

    def now(self):
        return self._zero + timedelta(seconds=self._loop.time()) + self.ahead + self.stepped

    def monotonic(self):
        return self._loop.time() + self.ahead.total_seconds()

    async def sleep(self, seconds):
        await asyncio.sleep(seconds)


def pytest_asyncio_loop_factories():
    return {"loop": Loop}


@pytest.fixture(autouse=True)
def _async_tests_leak_no_tasks(request):
    if inspect.iscoroutinefunction(request.function):  # set up first, so that it is torn down last
        request.getfixturevalue("no_leaked_tasks")


@pytest.fixture
async def no_leaked_tasks():
    yield
    for _ in range(10):  # one that was cancelled takes a few turns of the loop to end
        await asyncio.sleep(0)
    leaked = asyncio.all_tasks() - {asyncio.current_task()}
    assert not leaked, f"The test left tasks running: {leaked}"


@pytest.fixture
async def virtual_time(request):
    """Does nothing for a test that is marked `real_time`, or that has a PostgreSQL server."""
    if not (request.node.get_closest_marker("real_time") or "postgres" in request.fixturenames):
        asyncio.get_running_loop().use_virtual_time()
