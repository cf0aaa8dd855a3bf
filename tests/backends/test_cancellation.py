import asyncio
import ssl

import httpx
import pytest

from backends.cancellation import CLIENT_HOOKS, gather


async def test_a_failure_ends_the_other_calls_before_it_is_raised():
    async def fail():
        raise KeyError

    endless = asyncio.create_task(asyncio.Event().wait())
    with pytest.raises(KeyError):
        await gather(endless, fail())
    assert endless.cancelled()


async def test_a_call_that_is_cancelled_in_the_handshake_closes_its_socket():
    accepted = asyncio.Queue()
    server = await asyncio.start_server(lambda *streams: accepted.put_nowait(streams), "127.0.0.1", 0)
    trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    async with server, httpx.AsyncClient(event_hooks=CLIENT_HOOKS, verify=trust, trust_env=False) as client:
        call = asyncio.create_task(client.get(f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"))
        reader, writer = await accepted.get()
        try:
            assert await reader.read(1)  # of the client's hello, which is never answered
            call.cancel()
            await asyncio.wait([call])
            async with asyncio.timeout(10):
                await reader.read()  # to the end, which comes only with the close
        finally:
            writer.close()
            await writer.wait_closed()
