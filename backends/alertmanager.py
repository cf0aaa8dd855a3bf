"""Silences in Alertmanager, as one more change that a service's writer can make."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any, Literal
from urllib.parse import quote

from backends.client import Answer
from backends.contract import (
    AlsoMoved,
    Attempt,
    BackendError,
    Change,
    ChangeStatus,
    Clock,
    Difference,
    Finding,
    Json,
    Observation,
    Planner,
    Prepared,
    Refused,
    Silence,
    Silenced,
    Stale,
    Step,
    Unclear,
    Undo,
    Unreachable,
    Writer,
)
from backends.http import TIMEOUT_SECONDS, Server
from backends.redaction import shortened

UNDO_KEY = "silence"
# Alertmanager has no conditional write, so a request counts as lost only once it must have timed out.
IN_FLIGHT = timedelta(seconds=3 * TIMEOUT_SECONDS)
MOST_NAMED = 3  # other silences
_MARK = "Handrail operation "


@dataclass(frozen=True)
class Subject:
    """How alerts name one service in one environment."""

    service: str
    environment: str
    service_label: str
    environment_label: str
    services: tuple[str, ...]  # with its aliases
    environments: tuple[str, ...]
    is_default: bool  # so an alert that names no place is about it
    namespace: str | None
    other_namespaces: tuple[str, ...]  # of the same service, in other environments
    addresses: tuple[str, ...]  # of its binding

    def matchers(self, firing: Sequence[Json]) -> list[Json]:
        """`firing` has the labels of the service's alerts, wherever they are."""
        labelled = any(each.get(self.environment_label) in self.environments for each in firing)
        by_namespace = not (self.is_default or labelled) and any(map(self.is_by_namespace, firing))
        places = (*self.environments, "") if self.is_default or by_namespace else self.environments
        found = [_one_of(self.service_label, self.services), _one_of(self.environment_label, places)]
        # Another team may run a service of the same name, in a namespace that the config does not know.
        if self.namespace:
            found.append(_one_of("namespace", (self.namespace,) if by_namespace else (self.namespace, "")))
        return found

    def is_by_namespace(self, labels: Json) -> bool:
        """Whether only its namespace says that an alert is about this environment."""
        own = self.namespace and self.namespace not in self.other_namespaces
        return (
            bool(own) and self.environment_label not in labels and labels.get("namespace") == self.namespace
        )

    def under(self, silence: Json) -> Silenced | None:
        """A silence that names no service, as of a whole cluster, is about none in particular."""
        known = [each for each in silence["matchers"] if each["name"] in self.labels]
        named = any(each["name"] == self.service_label for each in known)
        if not (named and all(_holds(each, self.labels) for each in known)):
            return None
        rest = [each for each in silence["matchers"] if each not in known]
        alerts = f"alerts with {', '.join(map(_spelled, rest))}" if rest else None
        by_name = len(rest) == 1 and _spelled(rest[0]).startswith('alertname="')
        return Silenced(
            id=silence["id"],
            service=self.service,
            environment=self.environment,
            until=silence["endsAt"],
            by=silence["createdBy"],
            alert=rest[0]["value"] if by_name else alerts,
        )

    @property
    def labels(self) -> Json:
        return {
            self.service_label: self.service,
            self.environment_label: self.environment,
            "namespace": self.namespace,
        }


def _one_of(name: str, values: Sequence[str]) -> Json:
    value = "|".join(each.replace(".", "[.]") for each in values) if values[1:] else values[0]
    return {"name": name, "value": value, "isRegex": len(values) > 1, "isEqual": True}


def _listed(matcher: Json) -> list[str] | None:
    """Every value that it matches, or None if that is open-ended."""
    if not matcher.get("isEqual", True):
        return None
    if not matcher["isRegex"]:
        return [matcher["value"]]
    plain = re.fullmatch(r"([\w|-]|\[\.\])*", matcher["value"])
    return matcher["value"].replace("[.]", ".").split("|") if plain else None


def _spelled(matcher: Json) -> str:
    equal = matcher.get("isEqual", True)
    sign = ("=" if equal else "!") + ("~" if matcher["isRegex"] else "" if equal else "=")
    return f'{matcher["name"]}{sign}"{matcher["value"]}"'


def _holds(matcher: Json, labels: Json) -> bool:
    import re2  # anyone may have written the pattern, and this engine is Alertmanager's own

    value = labels.get(matcher["name"]) or ""
    try:
        found = re2.fullmatch(matcher["value"], value) if matcher["isRegex"] else matcher["value"] == value
    except re2.error:
        return False
    return bool(found) == bool(matcher.get("isEqual", True))


class Alertmanager:
    def __init__(self, server: Server, clock: Clock) -> None:
        self.server, self.clock = server, clock
        self.subjects: Sequence[Subject] = ()  # of the config in force

    async def active(self, *subjects: Subject) -> list[Silenced]:
        """Of these services, or of all."""
        silences = [each for each in await self.read("silences") if each["status"]["state"] == "active"]
        found = (each.under(silence) for silence in silences for each in subjects or self.subjects)
        return list(filter(None, found))

    async def check(self) -> Finding:
        try:
            await self.read("silences")
        except BackendError as error:
            cause, _, fix = str(error).rpartition(". ")
            return Finding(subject="Alertmanager", ok=False, detail=f"{cause}.", fix=fix)
        return Finding(subject="Alertmanager", ok=True, detail=self.server.name)

    async def send(self, method: str, path: str, **options: Any) -> Answer:
        response = await self.server.send(method, f"/api/v2/{path}", writes=method != "GET", **options)
        if response.is_success or (response.status_code == 404 and path.startswith("silence/")):
            return response
        said = f"{self.server.name} answered {response.status_code} ({shortened(response.text, 200)})."
        if response.status_code < 500:
            raise Refused(f"{said} Check it and `{self.server.key}`.")
        raise (Unreachable if method == "GET" else Unclear)(f"{said} Try again shortly.")

    async def read(self, path: str, **options: Any) -> Any:
        response = await self.send("GET", path, **options)
        try:
            return None if response.status_code == 404 else response.json()
        except ValueError:
            raise Unreachable(
                f"{self.server.name} did not answer in JSON. Check `{self.server.key}`."
            ) from None

    async def now(self) -> datetime:
        """By its own clock, which decides when a silence ends."""
        date = (await self.send("GET", "status")).headers.get("Date")
        return parsedate_to_datetime(date) if date else self.clock.now()


def _in_words(others: Sequence[Silenced]) -> tuple[str, ...]:
    longest = sorted(others, key=lambda each: each.until, reverse=True)[:MOST_NAMED]
    return tuple(
        f"Another silence covers {each.alert or 'all its alerts'} until {each.until:%Y-%m-%d %H:%M} UTC."
        for each in longest
    )


@dataclass(frozen=True)
class SilencingWriter:
    """A platform's writer, and silences beside it."""

    inner: Writer
    alertmanager: Alertmanager
    subject: Subject

    @property
    def changes(self) -> Mapping[type[Change], Planner]:
        return {**self.inner.changes, Silence: self._silence, Undo: self._undo}

    async def _silence(self, change: Silence, pause_sync: bool) -> Prepared:
        subject = self.subject
        own = {"filter": _spelled(_one_of(subject.service_label, subject.services))}
        firing = [each["labels"] for each in await self.alertmanager.read("alerts", params=own)]
        matchers = subject.matchers(firing) + ([_one_of("alertname", [change.alert])] if change.alert else [])
        covered = sorted(
            {each.get("alertname", "?") for each in firing if all(_holds(m, each) for m in matchers)}
        )
        loose = (each for each in firing if subject.is_by_namespace(each) and not _holds(matchers[1], each))
        left = sorted({each.get("alertname", "?") for each in loose})[:8]
        strangers = sorted(
            {
                f"{each.get('alertname', '?')} in the namespace {each['namespace']}"
                for each in firing
                if subject.namespace
                and each.get("namespace") not in (None, subject.namespace, *subject.other_namespaces)
            }
        )
        others = sorted({each.get("alertname", "?") for each in firing})
        none = "No alert that is firing now matches it." + (
            f" Firing: {', '.join(others[:8])}." if others else ""
        )
        already = [
            each for each in await self.alertmanager.active(subject) if each.alert in (None, change.alert)
        ]
        return Prepared(
            steps=(
                Step(
                    description=f"Silence the alerts of {subject.service}",
                    precondition={},
                    payload={UNDO_KEY: "make", "matchers": matchers, "seconds": change.lasts.total_seconds()},
                ),
            ),
            before="silenced already" if already else "alerting",
            after=f"{change.alert} silenced" if change.alert else "all alerts silenced",
            verify="write",
            goal={UNDO_KEY: "active"},
            differences=(Difference(field="silence", before=None, after=", ".join(map(_spelled, matchers))),),
            notes=(f"It covers what is firing now: {', '.join(covered[:8])}.",) if covered else (),
            warnings=(
                *_in_words(already),
                *([] if covered else [none]),
                *([f"It does not cover {', '.join(strangers[:8])}."] if strangers else []),
                *(
                    [f"It does not cover {', '.join(left)}, with no {subject.environment_label} label."]
                    if left
                    else []
                ),
            ),
        )

    async def _undo(self, change: Undo, pause_sync: bool) -> Prepared:
        if UNDO_KEY not in change.record:
            if Undo not in self.inner.changes:
                raise Refused("This service's platform cannot put that back. Use its own tools.")
            return await self.inner.changes[Undo](change, pause_sync)
        name = change.record[UNDO_KEY]
        silence = await self.alertmanager.read(f"silence/{quote(name, safe='')}")
        if not silence or silence["status"]["state"] == "expired":
            raise Stale("That silence has ended already.")
        step = Step(
            description=f"Lift silence {name}", precondition={}, payload={UNDO_KEY: "lift", "id": name}
        )
        matchers = ", ".join(map(_spelled, silence["matchers"]))
        others, lifted = (
            await self._besides(name),
            Prepared(steps=(), before="silenced", after="this silence ends", verify="write"),
        )
        return Prepared(
            steps=(step,),
            before="silenced",
            after="still silenced" if any(each.alert is None for each in others) else "alerting",
            verify="write",
            goal={UNDO_KEY: "expired"},
            differences=(Difference(field="silence", before=matchers, after=None),),
            warnings=(*self._outsiders(silence), *_in_words(others)),
            also=tuple(
                AlsoMoved(
                    name=each.service, addresses=each.addresses, change=lifted, certain=False, anonymous=True
                )
                for each in self.alertmanager.subjects
                if each.under(silence)
            ),
        )

    def _outsiders(self, silence: Json) -> tuple[str, ...]:
        """The card lists the configured services that a silence covers, and no approver speaks for others."""
        label = self.subject.service_label
        matchers = [each for each in silence["matchers"] if each["name"] == label]
        if (names := next(filter(None, map(_listed, matchers)), None)) is None:
            which = f"any with {', '.join(map(_spelled, matchers))}" if matchers else "all of them"
        else:
            known = {name for each in self.alertmanager.subjects for name in each.services}
            covered = (name for name in names if all(_holds(each, {label: name}) for each in matchers))
            which = ", ".join(name or f"those with no {label} label" for name in covered if name not in known)
        words = f"This silence also covers services outside my config: {which}. It ends for them too."
        return (words,) if which else ()

    async def _besides(self, silence: str) -> list[Silenced]:
        return [each for each in await self.alertmanager.active(self.subject) if each.id != silence]

    async def apply(self, step: Step, attempt: Attempt) -> Json:
        payload, alertmanager = step.payload, self.alertmanager
        if UNDO_KEY not in payload:
            return await self.inner.apply(step, attempt)
        if payload[UNDO_KEY] == "lift":
            await attempt.record({})
            await alertmanager.send("DELETE", f"silence/{quote(payload['id'], safe='')}")
            return {UNDO_KEY: payload["id"]}
        if made := await self._made_by(attempt.operation):
            return made
        now = await alertmanager.now()
        body = {
            "matchers": payload["matchers"],
            "startsAt": now.isoformat(),
            "endsAt": (now + timedelta(seconds=payload["seconds"])).isoformat(),
            "createdBy": f"Handrail for {attempt.requester}",
            "comment": f"Approved by {', '.join(attempt.approvers)}. {_MARK}{attempt.operation}",
        }
        await attempt.record({"sent": alertmanager.clock.now().isoformat()})
        try:
            return {UNDO_KEY: (await alertmanager.send("POST", "silences", json=body)).json()["silenceID"]}
        except (ValueError, KeyError, TypeError):
            raise Unclear(f"The answer of {alertmanager.server.name} could not be read.") from None

    async def _made_by(self, operation: str) -> Json | None:
        silences = await self.alertmanager.read("silences")
        return next(
            ({UNDO_KEY: each["id"]} for each in silences if each["comment"].endswith(_MARK + operation)), None
        )

    async def landed(self, step: Step, operation: str, intent: Json) -> Json | Literal["no", "unknown"]:
        if UNDO_KEY not in step.payload:
            return await self.inner.landed(step, operation, intent)
        if step.payload[UNDO_KEY] == "lift":  # a repeat does no more
            return "no"
        if made := await self._made_by(operation):
            return made
        if self.alertmanager.clock.now() < datetime.fromisoformat(intent["sent"]) + IN_FLIGHT:
            raise Unreachable("Alertmanager does not have the silence, and it may still be on its way.")
        return "no"

    async def change_status(self, goal: Json, receipts: Sequence[Json], seen: Observation) -> ChangeStatus:
        if UNDO_KEY not in goal:
            return await self.inner.change_status(goal, receipts, seen)
        name = receipts[-1][UNDO_KEY]
        silence = await self.alertmanager.read(f"silence/{quote(name, safe='')}")
        state = silence["status"]["state"] if silence else None
        if state == goal[UNDO_KEY] == "active":
            until = datetime.fromisoformat(silence["endsAt"])
            return ChangeStatus(
                state="live", detail=f"Alertmanager has it as {name}, until {until:%Y-%m-%d %H:%M} UTC."
            )
        if goal[UNDO_KEY] == "expired" and state in (None, "expired"):
            rest = " ".join(_in_words(await self._besides(name))) or "Its alerts notify again."
            return ChangeStatus(state="live", detail=f"The silence is lifted. {rest}")
        if state == "expired":
            return ChangeStatus(state="superseded", detail="The silence has ended or been lifted already.")
        return ChangeStatus(state="pending", detail="Alertmanager does not show it yet.")
