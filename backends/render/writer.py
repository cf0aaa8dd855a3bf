"""Sends a plan's calls and follows them.

The API has no conditional write and no idempotency key. So a step is checked just before it is sent,
and when its answer is lost we look for its effect. If there is none, that is "unknown", never "no".
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Literal

from backends.contract import (
    Attempt,
    BackendError,
    Change,
    ChangeStatus,
    Deploy,
    Json,
    Observation,
    Planner,
    Restart,
    Restore,
    Scale,
    Stale,
    Step,
    Undo,
)
from backends.render.api import Rejected
from backends.render.observer import ServiceObserver
from backends.render.planner import CallPlanner, Resolve, facts
from backends.render.reading import Reading, failure
from backends.render.shapes import FAILURES, UNDER_WAY, DeployRecord, stamp

_LOOKS = 3
_SCALE_SHOWS_WITHIN = timedelta(seconds=60)  # a scale is only accepted, and shows a little later
_MOVED = {
    "identity": "was deleted and made again",
    "head": "has had another deploy",
    "serving": "serves another deploy",
    "replicas": "has another instance count",
    "autoscaling": "had autoscaling switched",
    "auto_deploy": "had auto-deploy switched",
}


def _ours(deploys: Sequence[DeployRecord], sought: Json) -> DeployRecord | None:
    """The first deploy after the one that was newest when we wrote, of what we asked for."""
    ids = [deploy.id for deploy in deploys]
    if sought["head"] and sought["head"] not in ids:
        return None
    for deploy in reversed(deploys[: ids.index(sought["head"])] if sought["head"] else deploys):
        release, artifact = sought["release"], sought["artifact"]
        same = (release and release == deploy.release) or deploy.artifact == artifact
        if (same or deploy.commit.id.startswith(artifact)) and deploy.trigger != "new_commit":
            return deploy
    return None


class ServiceWriter:
    def __init__(self, observer: ServiceObserver, resolve: Resolve) -> None:
        self._observer = observer
        self._api = observer.api
        planner = CallPlanner(observer, resolve)
        self.changes: Mapping[type[Change], Planner] = {
            Deploy: planner.deploy,
            Restore: planner.restore,
            Restart: planner.restart,
            Scale: planner.scale,
            Undo: planner.undo,
        }

    async def apply(self, step: Step, attempt: Attempt) -> Json:
        payload = step.payload
        intent: Json = {}
        kind, base = payload["kind"], self._observer.path

        async def check() -> None:
            state = await self._observer.state()
            known = facts(state)
            for name, wanted in step.precondition.items():
                if known[name] != wanted:
                    raise Stale(f"{state.service.name} {_MOVED[name]} since the preview.")
            intent.update(head=state.head, at=stamp(self._api.clock.now()))
            await attempt.record(dict(intent))

        async def send(method: str, path: str, body: Json | None) -> Json:
            limit = f"deploys {base}" if "artifact" in payload else "writes"
            try:
                return await self._api.write(method, base + path, body, limit=limit, before=check)
            finally:
                self._observer.forget()

        if kind == "switch":
            await send("PATCH", "", payload["body"])
            return {}
        if kind == "cancel":
            await send("POST", f"/deploys/{payload['deploy']}/cancel", None)
            return {}
        try:
            answer = await send("POST", "/deploys" if kind == "deploy" else f"/{kind}", payload["body"])
        except Rejected as error:
            if kind != "rollback" or error.status not in (400, 404, 409, 410):
                raise
            answer = await send("POST", "/deploys", payload["otherwise"])  # only the last few builds are kept
        return self._receipt(step, intent, answer.get("id"))

    def _receipt(self, step: Step, intent: Json, deploy: str | None) -> Json:
        if "artifact" not in step.payload:
            return {"at": intent["at"], "was": step.precondition.get("replicas")}
        # A queued deploy or a restart comes back with no id, and is looked for while it is followed.
        return {
            "deploy": deploy,
            **intent,
            **{key: step.payload[key] for key in ("artifact", "release", "kind")},
        }

    async def landed(self, step: Step, operation: str, intent: Json) -> Json | Literal["no", "unknown"]:
        payload = step.payload
        for look in range(_LOOKS):
            if look:
                await self._api.clock.sleep(self._api.settings.poll_seconds)
            self._observer.forget()
            if "artifact" in payload:
                deploys = await self._observer.deploys(lambda deploy: deploy.id == intent["head"])
                if deploy := _ours(deploys, {**payload, **intent}):
                    return self._receipt(step, intent, deploy.id)
            elif self._shows(payload, await self._observer.state()):
                return self._receipt(step, intent, None)
        return "unknown"

    def _shows(self, payload: Json, state: Reading) -> bool:
        if payload["kind"] == "cancel":
            return any(
                d.id == payload["deploy"] and d.status not in (*UNDER_WAY, "live") for d in state.deploys
            )
        if payload["kind"] == "switch":
            return bool(state.service.deploys_on_push == payload["on"])
        return bool(state.service.service_details.num_instances == payload["body"]["numInstances"])

    async def change_status(self, goal: Json, receipts: Sequence[Json], seen: Observation) -> ChangeStatus:
        if goal.get("identity", seen.identity) != seen.identity:
            return ChangeStatus(state="superseded", detail="The service was deleted and made again.")
        if "replicas" in goal:
            return self._scaled(goal["replicas"], receipts, seen)
        if "deploy" not in goal:
            return ChangeStatus(state="live")
        reading, name = await self._observer.reading(), self._api.name
        receipt = next((receipt for receipt in reversed(receipts) if "artifact" in receipt), {})
        wanted, deploys = goal["deploy"] or receipt.get("deploy"), reading.deploys
        anchor = wanted or receipt.get("head")
        if anchor and all(deploy.id != anchor for deploy in deploys):
            with suppress(BackendError):
                deploys = await self._observer.deploys(lambda deploy: deploy.id == anchor)
        ours = (
            next((d for d in deploys if d.id == wanted), None)
            if wanted or not receipt
            else _ours(deploys, receipt)
        )
        if ours is None:
            if receipt.get("kind") == "restart" and _replaced_since(reading, receipt["at"]):
                return ChangeStatus(state="live")
            return ChangeStatus(
                state="pending", detail=f"{name} accepted the request, but has not started a deploy."
            )

        page = reading.service.dashboard_url
        link = f"{page}/deploys/{ours.id}" if page else None
        newer = [d for d in deploys[: deploys.index(ours)] if d.status in (*UNDER_WAY, "live", "deactivated")]
        if ours.status in FAILURES:
            return ChangeStatus(state="failed", detail=failure(ours, reading.serving), link=link)
        if newer or ours.status == "deactivated":
            other = f"A deploy of {newer[0].revision}" if newer else "Another deploy"
            return ChangeStatus(state="superseded", detail=f"{other} has taken its place.", link=link)
        if ours.status == "canceled":
            return ChangeStatus(state="failed", detail=f"The deploy was cancelled on {name}.", link=link)
        kept = goal.get("keeps", seen.live.desired)
        if ours.status == "live" and not seen.autoscaler and seen.live.desired != kept:
            detail = f"It went live, but the instance count is now {seen.live.desired} and not {kept}."
            return ChangeStatus(state="superseded", detail=f"{detail} Scale it if that is wrong.", link=link)
        if seen.live.version.rollout == ours.id and ours.status != "queued":
            doing = "" if ours.status == "live" else f"{name} reports: {ours.status.replace('_', ' ')}."
            return ChangeStatus(state="live", detail=doing, link=link)
        detail = (
            "The deploy is queued behind another."
            if ours.status == "queued"
            else f"{name} is starting the deploy."
        )
        return ChangeStatus(state="pending", detail=detail, link=link)

    def _scaled(self, count: int, receipts: Sequence[Json], seen: Observation) -> ChangeStatus:
        if seen.autoscaler:
            return ChangeStatus(
                state="superseded", detail="Autoscaling was turned on, which overrides the count."
            )
        if seen.live.desired == count:
            return ChangeStatus(state="live")
        for receipt in receipts:
            young = self._api.clock.now() - datetime.fromisoformat(receipt["at"]) < _SCALE_SHOWS_WITHIN
            if young and receipt["was"] == seen.live.desired:
                return ChangeStatus(
                    state="pending", detail=f"{self._api.name} has not shown the new count yet."
                )
        return ChangeStatus(
            state="superseded", detail=f"The service was set to {seen.live.desired} instances instead."
        )


def _replaced_since(reading: Reading, moment: str) -> bool:
    """A restart need not show as a deploy."""
    since = datetime.fromisoformat(moment)
    started = [each.created_at for each in reading.instances]
    return bool(started) and not reading.under_way and all(at and at >= since for at in started)
