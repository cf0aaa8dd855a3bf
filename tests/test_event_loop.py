"""What every other test relies on in the loop: virtual time, and the check for leaks."""

import asyncio
import time

import pytest

from tests.event_loop import LoopClock


async def test_virtual_time_stands_still_while_work_is_done_and_then_jumps(virtual_time):
    clock = LoopClock()
    began, timer = clock.now(), asyncio.create_task(clock.sleep(0.01))
    time.sleep(0.05)
    await asyncio.to_thread(time.sleep, 0.05)
    assert not timer.done()
    await timer
    await clock.sleep(10)
    assert (clock.now() - began).total_seconds() == pytest.approx(10.01, abs=0.005)


def test_a_leaked_task_fails_its_test(pytester):
    pytester.makepyfile(
        """
        import asyncio

        async def test_leak():
            asyncio.get_running_loop().kept = asyncio.create_task(asyncio.Event().wait())
        """
    )
    options = "-p tests.event_loop -o asyncio_mode=auto -o asyncio_default_fixture_loop_scope=function"
    result = pytester.runpytest_inprocess(*options.split())
    result.assert_outcomes(passed=1, errors=1)
    result.stdout.fnmatch_lines(["*left tasks running*"])
