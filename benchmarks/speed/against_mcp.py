"""`status` over MCP, taking turns with the two calls that kubernetes-mcp-server needs. Needs npm."""

import asyncio
import tempfile
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from benchmarks.speed.rig import INHERITED, in_turns, on, ratio, running, timed
from tests.lab.cluster import Cluster, eventually
from tests.postgres import free_port

PEER = "kubernetes-mcp-server@0.0.67"
TOKEN = "benchmark-agent-token"
AGENT = {
    "channel": "C0OPS00000",
    "clients": {"agent": {"token_env": "AGENT_TOKEN", "environments": ["production"], "holders": []}},
}


@asynccontextmanager
async def connected(url, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60) as http,
        Client(streamable_http_client(f"{url}/mcp", http_client=http)) as client,
    ):
        yield client


async def call(client, tool, expected, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error and expected in result.content[0].text, result


async def _peer(stack, cluster):
    folder, port = stack.enter_context(tempfile.TemporaryDirectory()), free_port()
    npm = await asyncio.create_subprocess_exec("npm", "install", "--silent", "--prefix", folder, PEER)
    assert await npm.wait() == 0
    [program] = await asyncio.to_thread(lambda: list(Path(folder).glob("node_modules/*-linux-*/bin/*")))
    options = "--read-only", "--bind-address=127.0.0.1", f"--port={port}", f"--log-file={folder}/log"
    server = await asyncio.create_subprocess_exec(
        program, *options, f"--kubeconfig={cluster.kubeconfig}", env=INHERITED
    )
    stack.push_async_callback(server.wait)
    stack.callback(server.terminate)

    async def listening():
        try:
            (await asyncio.open_connection("127.0.0.1", port))[1].close()
        except OSError:
            return False
        return True

    await eventually(listening)
    return await stack.enter_async_context(connected(f"http://127.0.0.1:{port}"))


async def run():
    async with Cluster() as cluster, AsyncExitStack() as stack:
        await cluster.create("checkout", replicas=3)
        bot = await stack.enter_async_context(
            running(on(cluster, {"mcp": AGENT}), environ={"AGENT_TOKEN": TOKEN})
        )
        ours, peer = await stack.enter_async_context(connected(bot.url, TOKEN)), await _peer(stack, cluster)

        async def two_calls():
            here = {"namespace": cluster.namespace}
            await call(
                peer,
                "resources_get",
                "readyReplicas: 3",
                apiVersion="apps/v1",
                kind="Deployment",
                name="checkout",
                **here,
            )
            await call(peer, "pods_list_in_namespace", "Running", labelSelector="app=checkout", **here)

        times = await in_turns(
            lambda: timed(call(ours, "status", '"ready": 3', service="checkout")), lambda: timed(two_calls())
        )
    yield ratio("MCP `status`", 1, "kubernetes-mcp-server's two calls", *times)
