"""A loopback server whose handlers outlive a killed client, as a real platform's work does."""

import asyncio
import socket

from aiohttp import web


class Server:
    def __init__(self, routes):
        self._handlers = set()
        app = web.Application(middlewares=[self._note])
        app.add_routes(routes)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)

    async def start(self):
        """Returns its URL."""
        await self._runner.setup()
        listener = socket.create_server(("127.0.0.1", 0))
        await web.SockSite(self._runner, listener).start()
        return f"http://127.0.0.1:{listener.getsockname()[1]}"

    async def stop(self):
        await self._runner.cleanup()
        for handler in self._handlers:  # aiohttp has forgotten those whose client is gone
            handler.cancel()
        await asyncio.gather(*self._handlers, return_exceptions=True)

    @web.middleware
    async def _note(self, request, handler):
        self._handlers.add(task := asyncio.current_task())
        task.add_done_callback(self._handlers.discard)
        return await handler(request)
