"""A loopback proxy in front of the test cluster's API server, which can hold a write or its answer."""

import asyncio
import base64
import json
import ssl
from contextlib import suppress
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web

from benchmarks.chaos.serving import Server


@dataclass
class Hold:
    answer_only: bool
    reached: asyncio.Event = field(default_factory=asyncio.Event)
    released: asyncio.Event = field(default_factory=asyncio.Event)
    status: int | None = None  # what the API server said to it

    async def wait(self):
        self.reached.set()
        await self.released.wait()


class Proxy:
    def __init__(self, cluster, folder):
        self._cluster, self._folder, self._hold = cluster, folder, None
        self.kubeconfig = folder / "kubeconfig"
        self.accepted = []  # every change of a spec that the API server took

    def hold_next_write(self, *, answer_only=False):
        self._hold = Hold(answer_only)
        return self._hold

    async def __aenter__(self):
        view = await self._cluster.kubectl("config", "view", "--minify", "--flatten", "-o", "json")
        real, user = json.loads(view)["clusters"][0]["cluster"], json.loads(view)["users"][0]["user"]
        trust = ssl.create_default_context(
            cadata=base64.b64decode(real["certificate-authority-data"]).decode()
        )
        trust.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if "client-key-data" in user:  # as on kind
            parts = (base64.b64decode(user[f"client-{name}-data"]) for name in ("certificate", "key"))
            (pair := self._folder / "client.pem").write_bytes(b"\n".join(parts))
            trust.load_cert_chain(pair)
        self._upstream = aiohttp.ClientSession(
            real["server"],
            connector=aiohttp.TCPConnector(ssl=trust),
            headers={"Authorization": f"Bearer {user['token']}"} if "token" in user else {},
            timeout=aiohttp.ClientTimeout(),
        )
        self._server = Server([web.route("*", "/{path:.*}", self._forward)])
        server = await self._server.start()
        config = {
            "current-context": "proxy",
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy", "user": "proxy"}}],
            "clusters": [{"name": "proxy", "cluster": {"server": server}}],
            "users": [{"name": "proxy", "user": {"token": "replaced-by-the-proxy"}}],
        }
        self.kubeconfig.write_text(json.dumps(config))
        return self

    async def __aexit__(self, *_):
        await self._server.stop()
        await self._upstream.close()

    async def _forward(self, request):
        body = await request.read()
        writes = request.method == "PATCH" and "dryRun" not in request.query and "spec" in json.loads(body)
        hold = self._hold if writes else None
        if hold and not hold.answer_only:
            self._hold = None
            await hold.wait()
        headers = {
            name: request.headers[name] for name in ("Accept", "Content-Type") if name in request.headers
        }
        async with self._upstream.request(
            request.method, request.rel_url, data=body, headers=headers
        ) as answer:
            if writes and answer.ok:
                self.accepted.append(json.loads(body))
            if hold:
                hold.status = answer.status
            if hold and hold.answer_only and answer.ok:
                self._hold = None
                await hold.wait()
            reply = web.StreamResponse(status=answer.status, headers={"Content-Type": answer.content_type})
            with suppress(ConnectionError, aiohttp.ClientError):
                await reply.prepare(request)
                async for chunk in answer.content.iter_any():
                    await reply.write(chunk)
        return reply
