"""The time by which the sandbox measures deadlines, rate limits and delays."""

import asyncio


def loop_time() -> float:
    """The event loop's, which is `time.monotonic()` unless a test runs the loop on virtual time."""
    return asyncio.get_running_loop().time()
