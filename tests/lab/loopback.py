"""A loopback HTTP server for one test."""

import contextlib

from aiohttp import web


@contextlib.asynccontextmanager
async def serving(handler):
    """Sends every request to `handler`. Yields `host:port`."""
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handler)
    # A handler that stalls on purpose ends with its client, and so does not outlive the test.
    runner = web.AppRunner(app, shutdown_timeout=0.1, access_log=None, handler_cancellation=True)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    try:
        yield f"127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
