import ssl

import pytest
from aiohttp import web

from backends.client import Client, NoAnswer
from tests.lab.loopback import serving
from tests.postgres import free_port

TRUST = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@pytest.mark.parametrize("method", ["PUT", "DELETE", "PATCH", "POST"])
async def test_a_write_whose_connection_breaks_is_not_sent_again(method):
    received = []

    async def handle(request):
        received.append(request.method)
        if request.method != "GET":
            request.transport.abort()
        return web.Response()

    async with serving(handle) as address:
        client = Client(f"http://{address}", TRUST)
        await client.send("GET", "/", 5, {})
        with pytest.raises(NoAnswer) as lost:
            await client.send(method, "/", 5, {})
        await client.close()
    assert lost.value.sent and received == ["GET", method]


async def test_a_write_that_never_left_says_so():
    client = Client(f"http://127.0.0.1:{free_port()}", TRUST)
    with pytest.raises(NoAnswer) as refused:
        await client.send("POST", "/", 5, {})
    await client.close()
    assert not refused.value.sent
