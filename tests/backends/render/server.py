"""A local stand-in for the Render and Bex APIs.

Every request body and every reply passes through the models of Render's own `render` package, and
query parameters are checked against its client's. Leaving the `async with` fails on any mismatch.

    async with RenderServer() as server:
        server.add("srv-1")                      # commit("v1") is live on 2 instances
        backend = RENDER.open(RENDER.settings(**server.settings), Host(..., server.environ, ...))

A deploy of `commit("crash")` fails to start, and one of `commit("broken")` fails to build.
"""

import hashlib
import inspect
import itertools
import re
from collections import deque
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache

from aiohttp import web
from render.public_api import models
from render.public_api.api.deploys import list_deploys
from render.public_api.api.logs import list_logs
from render.public_api.api.metrics import get_http_requests
from render.public_api.api.services import list_events

from backends.contract import SystemClock

KEY = "stand-in-" + "key"
CLIENT_SECRET = "stand-in-" + "secret"
OWNER = "tea-1"
UNDER_WAY = ("queued", "build_in_progress")


def commit(name):
    return hashlib.sha1(name.encode()).hexdigest()


def stamp(moment):
    return moment.isoformat().replace("+00:00", "Z")


def checked(model, data):
    """`data`, if the official model reads it and has a field for all of it."""

    def walk(value):
        for each in value if isinstance(value, list) else [value]:
            if hasattr(each, "additional_properties"):
                assert not each.additional_properties, f"{type(each).__name__}: {each.additional_properties}"
                for attribute in each.__attrs_attrs__:
                    walk(getattr(each, attribute.name))

    parsed = model.from_dict(data)
    if model is models.ServiceEventWithCursor:  # its union takes the first kind of details that fits
        scaled = data["event"]["type"] == "instance_count_changed"
        parsed = (models.InstanceCountChanged if scaled else models.ServerFailed).from_dict(
            data["event"]["details"]
        )
    walk(parsed)
    return data


@cache
def parameters(endpoint):
    return set(re.findall(r'params\["(\w+)"\]', inspect.getsource(endpoint)))


class Refusal(Exception):
    def __init__(self, status, message, **headers):
        self.response = web.json_response(
            checked(models.Error, {"message": message}), status=status, headers=headers
        )


@dataclass
class Deploy:
    id: str
    artifact: str
    trigger: str
    status: str
    created: datetime
    updated: datetime
    replicas: int
    sha: str = ""
    kept: bool = True


@dataclass
class Service:
    id: str
    created: datetime
    updated: datetime
    replicas: int
    image: str | None
    auto_deploy: str
    autoscaling: tuple | None = None
    suspended: bool = False
    deploys: list = field(default_factory=list)  # oldest first
    instances: list = field(default_factory=list)
    events: list = field(default_factory=list)
    logs: list = field(default_factory=list)  # (time, instance, type, message)
    requests: list = field(default_factory=list)  # (time, status code, count)

    @property
    def live(self):
        return next(deploy for deploy in self.deploys if deploy.status == "live")


class RenderServer:
    def __init__(self, *, bex=False, clock=None, build_seconds=0.1):
        self.bex, self.clock, self.build_seconds = bex, clock or SystemClock(), build_seconds
        self.services, self.tokens, self.digests = {}, {}, {}
        self.calls, self.writes, self.mismatches = [], [], []
        # For the next writes: a status to answer with, "lose" (lands, no answer) or "drop" (neither).
        self.mishaps = deque()
        self.limited_until, self.pages_ascend = None, True
        self.down = self.metrics_down = self.old_bex = False
        self._ids = itertools.count(1)

    async def __aenter__(self):
        app = web.Application(middlewares=[self._around])
        one = "/v1/services/{id}"
        app.add_routes(
            [
                web.post("/oauth2/token", self._token),
                web.get("/v2/shop/manifests/{reference}", self._manifest),
                web.get(one, self._service),
                web.patch(one, self._patch),
                web.get(one + "/deploys", self._deploys),
                web.post(one + "/deploys", self._create),
                web.post(one + "/deploys/{deploy}/cancel", self._cancel),
                web.post(one + "/rollback", self._rollback),
                web.post(one + "/scale", self._scale),
                web.post(one + "/restart", self._restart),
                web.get(one + "/instances", self._instances),
                web.get(one + "/events", self._events),
                web.get("/v1/logs", self._logs),
                web.get("/v1/metrics/http-requests", self._metrics),
            ]
        )
        self._runner = web.AppRunner(app, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.image = self.url.removeprefix("http://") + "/shop"
        self.settings = {"url": f"{self.url}/v1", "poll_seconds": 0.02, "reads_per_minute": 100_000}
        self.environ = {"RENDER_API_KEY": KEY}
        if self.bex:
            self.settings["token_url"] = f"{self.url}/oauth2/token"
            self.environ = {"BEX_CLIENT_ID": "client", "BEX_CLIENT_SECRET": CLIENT_SECRET}
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()
        assert not self.mismatches

    # Outside hands

    def add(self, service_id, artifact=None, *, replicas=2, auto_deploy="off"):
        """An `artifact` with a slash is an image, whose digest comes from `self.digests`."""
        artifact, then = artifact or commit("v1"), self.clock.now() - timedelta(days=1)
        image = artifact if "/" in artifact else None
        service = self.services[service_id] = Service(service_id, then, then, replicas, image, auto_deploy)
        self._finish(service, self.deploy(service_id, artifact, at=then), then)
        return service

    def deploy(self, service_id, artifact, trigger="manual", at=None):
        service, now = self.services[service_id], at or self.clock.now()
        self.advance(service)
        for waiting in service.deploys:
            if waiting.status == "queued":
                waiting.status, waiting.updated = "canceled", now
        busy = any(deploy.status in UNDER_WAY for deploy in service.deploys)
        sha = artifact.partition("@")[2] or self.digests.get(artifact, "")
        status = "queued" if busy else "build_in_progress"
        service.deploys.append(
            Deploy(f"dep-{next(self._ids)}", artifact, trigger, status, now, now, service.replicas, sha)
        )
        return service.deploys[-1]

    def scale(self, service_id, count):
        service = self.services[service_id]
        self.event(service_id, "instance_count_changed", fromInstances=service.replicas, toInstances=count)
        service.replicas, service.updated = count, self.clock.now()
        self._resize(service, service.updated)

    def event(self, service_id, kind, **details):
        self.services[service_id].events.append((self.clock.now(), kind, details))

    def advance(self, service):
        while deploy := next((each for each in service.deploys if each.status in UNDER_WAY), None):
            if deploy.status == "queued":
                deploy.status, deploy.updated = "build_in_progress", max(d.updated for d in service.deploys)
            done = deploy.updated + timedelta(seconds=self.build_seconds)
            if done > self.clock.now():
                return
            self._finish(service, deploy, done)

    def _finish(self, service, deploy, at):
        deploy.updated = at
        if deploy.artifact == commit("broken"):
            deploy.status = "build_failed"
            service.logs.append((at, "", "build", "error: cannot find module 'pricing'"))
        elif deploy.artifact == commit("crash"):
            deploy.status = "update_failed"
            service.logs.append((at, f"{service.id}-new", "app", "FATAL: DATABASE_URL is not set"))
        else:
            for other in service.deploys:
                if other.status == "live":
                    other.status, other.updated = "deactivated", at
            deploy.status, service.instances = "live", []
            if deploy.trigger == "rollback" and not service.autoscaling:
                service.replicas = deploy.replicas
            self._resize(service, at)

    def _resize(self, service, at):
        del service.instances[service.replicas :]
        while len(service.instances) < service.replicas:
            name = f"{service.id}-{next(self._ids)}"
            service.instances.append((name, at))
            service.logs.append(
                (max(at, self.clock.now() - timedelta(seconds=5)), name, "app", "demo starting")
            )

    # The API

    @web.middleware
    async def _around(self, request, handler):
        now, write = self.clock.now(), request.method != "GET" and request.path.startswith("/v1")
        self.calls.append((now, request.method, request.path))
        try:
            if self.down:
                raise Refusal(503, "service unavailable")
            if request.path.startswith("/v1"):
                token = request.headers.get("Authorization", "").removeprefix("Bearer ")
                if not (self.tokens.get(token, now) > now if self.bex else token == KEY):
                    raise Refusal(401, "unauthorized")
            if self.limited_until and now < self.limited_until:
                wait = f"{(self.limited_until - now).total_seconds():.0f}"
                raise Refusal(429, "rate limit exceeded", **{"Retry-After": wait})
            mishap = self.mishaps.popleft() if write and self.mishaps else None
            if isinstance(mishap, int):
                raise Refusal(mishap, "the stand-in was told to refuse", **{"Retry-After": "1"})
            response = web.Response() if mishap == "drop" else await handler(request)
            if write and mishap != "drop":
                self.writes.append(
                    (request.path.rpartition("/")[2], await request.json() if request.body_exists else None)
                )
            if mishap:
                request.transport.close()
            return response
        except Refusal as refusal:
            return refusal.response
        except Exception as error:
            if request.path.startswith("/v1"):
                self.mismatches.append(f"{request.method} {request.path}: {error!r}")
            raise

    def _find(self, request, endpoint=None):
        assert set(request.query) <= (parameters(endpoint) if endpoint else set())
        assert int(request.query.get("limit", 20)) <= 100
        service = self.services.get(request.match_info.get("id") or request.query["resource"])
        if not service:
            raise Refusal(404, "service not found")
        self.advance(service)
        return service

    async def _manifest(self, request):
        """Also a registry, for the one repository `self.image`."""
        reference = request.match_info["reference"]
        digest = reference if ":" in reference else self.digests.get(f"{self.image}:{reference}")
        return web.Response(headers={"Docker-Content-Digest": digest}) if digest else web.Response(status=404)

    async def _token(self, request):
        form = dict(await request.post())
        if form != {
            "grant_type": "client_credentials",
            "client_id": "client",
            "client_secret": CLIENT_SECRET,
        }:
            raise Refusal(401, "invalid_client")
        token = f"granted-{next(self._ids)}"
        self.tokens[token] = self.clock.now() + timedelta(minutes=15)
        return web.json_response({"access_token": token, "token_type": "bearer", "expires_in": 899})

    async def _service(self, request):
        service = self._find(request)
        details = {
            "env": "docker", "runtime": "docker", "plan": "starter", "buildPlan": "starter",
            "region": "oregon",
            "envSpecificDetails": {"dockerCommand": "", "dockerContext": ".", "dockerfilePath": "Dockerfile"},
            "healthCheckPath": "/healthz", "openPorts": [], "url": "https://shop.example",
            "numInstances": service.replicas,
        }  # fmt: skip
        if service.autoscaling:
            criteria = {name: {"enabled": True, "percentage": 70} for name in ("cpu", "memory")}
            low, high = service.autoscaling
            details["autoscaling"] = {"enabled": True, "min": low, "max": high, "criteria": criteria}
        source = (
            {"imagePath": service.image}
            if service.image
            else {"repo": "https://git.example/shop", "branch": "main"}
        )
        body = {
            "id": service.id, "name": "shop", "slug": "shop", "type": "web_service", "ownerId": OWNER,
            "autoDeploy": "no" if service.auto_deploy == "off" else "yes", "rootDir": "", "suspenders": [],
            "createdAt": stamp(service.created), "updatedAt": stamp(service.updated),
            "notifyOnFail": "default",
            "dashboardUrl": f"https://dashboard.example/web/{service.id}",
            "suspended": "suspended" if service.suspended else "not_suspended",
            "serviceDetails": checked(models.WebServiceDetails, details), **source,
            **({} if self.old_bex else {"autoDeployTrigger": service.auto_deploy}),
        }  # fmt: skip
        assert not models.Service.from_dict(body).additional_properties
        return web.json_response(body)

    async def _patch(self, request):
        service, body = self._find(request), checked(models.ServicePATCH, await request.json())
        [(key, value)] = body.items()
        service.auto_deploy = {"yes": "commit", "no": "off"}[value] if key == "autoDeploy" else value
        service.updated = self.clock.now()
        return await self._service(request)

    def _shown(self, service, deploy):
        body = {"id": deploy.id, "status": deploy.status, "trigger": deploy.trigger}
        body |= {"createdAt": stamp(deploy.created), "updatedAt": stamp(deploy.updated)}
        if deploy.status not in UNDER_WAY:
            body["finishedAt"] = stamp(deploy.updated)
        if service.image:
            body["image"] = {"ref": deploy.artifact, "sha": deploy.sha.removeprefix("sha256:")}
        else:
            body["commit"] = {"id": deploy.artifact, "message": "Change the shop\n\nDetails."}
        checked(models.DeployWithCursor, {"deploy": body, "cursor": deploy.id})
        return body | ({"image": deploy.artifact} if self.old_bex and service.image else {})

    async def _deploys(self, request):
        service = self._find(request, list_deploys)
        deploys = service.deploys[::-1]
        start = (
            [deploy.id for deploy in deploys].index(request.query["cursor"]) + 1
            if "cursor" in request.query
            else 0
        )
        page = deploys[start : start + int(request.query.get("limit", 20))]
        return web.json_response([{"deploy": self._shown(service, each), "cursor": each.id} for each in page])

    async def _create(self, request):
        service, body = self._find(request), checked(models.CreateDeployBody, await request.json())
        artifact = body["imageUrl" if service.image else "commitId"]
        if service.image and not re.match(re.escape(service.image.rpartition(":")[0]) + "[:@]", artifact):
            raise Refusal(400, "the image must be of the configured repository")
        pushed = [commit(name) for name in ("v1", "v2", "v3", "crash", "broken")]
        if not service.image and not (artifact := next((c for c in pushed if c.startswith(artifact)), None)):
            raise Refusal(404, "commit not found")
        deploy = self.deploy(service.id, artifact, "api")
        if deploy.status == "queued":
            return web.Response(status=202)
        return web.json_response(self._shown(service, deploy), status=201)

    async def _cancel(self, request):
        service = self._find(request)
        [deploy] = [each for each in service.deploys if each.id == request.match_info["deploy"]]
        if deploy.status not in UNDER_WAY:
            raise Refusal(400, "the deploy has ended")
        deploy.status, deploy.updated = "canceled", self.clock.now()
        return web.json_response(self._shown(service, deploy))

    async def _rollback(self, request):
        service, body = self._find(request), checked(models.RollbackDeployBody, await request.json())
        [target] = [each for each in service.deploys if each.id == body["deployId"]]
        if not target.kept or (self.bex and target.status == "live"):
            raise Refusal(409 if self.bex else 400, "that deploy cannot be rolled back to")
        deploy = self.deploy(service.id, target.artifact, "rollback")
        deploy.replicas = target.replicas
        return web.json_response(self._shown(service, deploy), status=201)

    async def _scale(self, request):
        service, body = self._find(request), checked(models.ScaleServiceBody, await request.json())
        if not service.autoscaling:
            self.scale(service.id, body["numInstances"])
        return web.Response(status=202)

    async def _restart(self, request):
        service = self._find(request)
        if self.old_bex:
            service.instances = []
            self._resize(service, self.clock.now())
        else:
            self.deploy(service.id, service.live.artifact, "api")
        return web.Response()

    async def _instances(self, request):
        listed = [{"id": name, "createdAt": stamp(at)} for name, at in self._find(request).instances]
        return web.json_response([checked(models.ServiceInstance, each) for each in listed])

    async def _events(self, request):
        service = self._find(request, list_events)
        if self.old_bex:
            raise Refusal(404, "not found")
        listed = [
            {
                "id": f"evt-{n}",
                "timestamp": stamp(at),
                "serviceId": service.id,
                "type": kind,
                "details": details,
            }
            for n, (at, kind, details) in enumerate(service.events)
            if kind == request.query.get("type", kind)
            and at >= datetime.fromisoformat(request.query["startTime"])
        ]
        entries = [{"event": event, "cursor": event["id"]} for event in reversed(listed)]
        return web.json_response([checked(models.ServiceEventWithCursor, entry) for entry in entries])

    async def _logs(self, request):
        service, query = self._find(request, list_logs), request.query
        assert (query["ownerId"], query["direction"]) == (OWNER, "backward")
        start, end = (datetime.fromisoformat(query[key]) for key in ("startTime", "endTime"))
        lines = [
            {
                "id": f"log-{n}",
                "timestamp": stamp(at),
                "message": message,
                "labels": [{"name": "instance", "value": instance}, {"name": "type", "value": kind}],
            }
            for n, (at, instance, kind, message) in sorted(enumerate(service.logs), key=lambda row: row[1][0])
            if start <= at <= end
            and kind == query.get("type", kind)
            and instance == query.get("instance", instance)
        ][::-1]
        page = lines[: int(query["limit"])]
        # `backward` picks the newest lines. The reference does not say in which order a page has them.
        body = {
            "logs": page[:: -1 if self.pages_ascend else 1],
            "hasMore": len(lines) > len(page),
            "nextStartTime": stamp(start),
        }
        body["nextEndTime"] = page[-1]["timestamp"] if page else stamp(end)
        return web.json_response(checked(models.ListLogsResponse200, body))

    async def _metrics(self, request):
        service, query = self._find(request, get_http_requests), request.query
        if self.metrics_down:
            raise Refusal(503, "metrics are unavailable")
        models.GetHttpRequestsAggregateBy(query["aggregateBy"])
        assert int(query["resolutionSeconds"]) >= 30
        start, end = (datetime.fromisoformat(query[key]) for key in ("startTime", "endTime"))
        series = {}
        for at, code, count in service.requests:
            if start <= at <= end:
                series.setdefault(code, []).append({"timestamp": stamp(at), "value": count})
        labels = lambda code: [] if self.old_bex else [{"field": "statusCode", "value": str(code)}]  # noqa: E731
        listed = [
            {"labels": labels(code), "values": values, "unit": "count"} for code, values in series.items()
        ]
        return web.json_response([checked(models.TimeSeries, each) for each in listed])
