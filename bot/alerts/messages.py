"""Answers, under an alert, "what is broken?", "what changed?" and "can I undo it?"."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from backends.contract import BackendError
from bot.actions import status
from bot.config.resolved import Service
from bot.domain.calls import call_on
from bot.domain.diagnosis import HARMLESS, Found, Remedy, cause_parts, fix_buttons
from bot.domain.history import GOOD, History
from bot.domain.people import SYSTEM
from bot.domain.place import Place
from bot.domain.quantities import counted, span
from bot.domain.replies import (
    Part,
    Refusal,
    Reply,
    bold,
    call_button,
    code,
    heading,
    joined,
    line,
    link,
    note,
    say,
    text,
    when,
)
from bot.operations.reads import Reads
from bot.releases import overview, recent, records
from bot.releases.tracker import Tracker
from bot.runtime import Runtime
from bot.store import incidents, outbox, queues, threads
from bot.store.outbox import Priority
from bot.store.queues import Claim
from bot.store.tables import AlertGroup

SUSPECT_FOR = timedelta(hours=2)
PATIENCE = 8.0
MOST_ROWS = 8


class AlertMessages:
    def __init__(self, runtime: Runtime, tracker: Tracker) -> None:
        self._runtime, self._tracker, self._reads = runtime, tracker, Reads(runtime, tracker)

    async def announce(self, claim: Claim[AlertGroup]) -> None:
        row, config = claim.row, self._runtime.config
        services = [config.services[key] for key in row.group.services if key in config.services]
        reply = await self._digest(row) if row.storm else await self._brief(row, services)
        async with self._runtime.store.write() as tx:
            current = await claim.current(tx)
            queues.release(
                tx,
                current,
                None if current.revision == row.revision else tx.now + timedelta(seconds=bool(row.storm) * 2),
            )
            if not config.file.alerts:
                return
            key, place = f"alert:{row.id}", Place(channel=config.file.alerts.channel)
            await outbox.post(tx, key, place, reply, Priority.BACKGROUND)
            if row.storm or row.group.replaced:
                return
            if len(services) == 1:
                await threads.remember(
                    tx, place.under(key), service=services[0].name, environment=services[0].environment
                )
            if row.resolved_at and row.revision > 1:
                lasted = span(row.resolved_at - min(row.group.since or row.created_at, row.created_at))
                await outbox.post(
                    tx, f"{key}:resolved", place.under(key), say(f"Resolved after {lasted}.", tone="good")
                )
            for service in services[:MOST_ROWS]:
                news = Reply(title=reply.title, tone=reply.tone)
                name = f"{key}:{'resolved' if row.resolved_at else 'firing'}"
                await incidents.mirror(
                    tx, service.name, service.environment, name, news, said_in=place.channel
                )

    async def _brief(self, row: AlertGroup, services: Sequence[Service]) -> Reply:
        group = row.group
        about = (
            f": {services[0]}"
            if len(services) == 1
            else f": {counted(len(services), 'service')}"
            if services
            else ""
        )
        if group.replaced:
            return Reply(
                title=text(bold(f"{group.name} fired earlier{about}")),
                parts=(
                    line("I was not told when this ended. It has fired again since, and has a new message."),
                    note("since ", when(group.since or row.created_at)),
                ),
            )
        state = "resolved" if row.resolved_at else "is firing" if group.firing else "may still be firing"
        reply = Reply(
            title=text(bold(f"{group.name} {state}{about}")),
            tone="good" if row.resolved_at else "alarm",
            parts=(line("\n".join(group.summaries)),) if group.summaries else (),
        )
        if group.unseen:
            seen = "" if group.firing else "The alerts that I was sent have resolved. "
            reply = reply.plus(
                line(
                    f"{seen}The sender left out {counted(group.unseen, 'more alert')}, which may be firing. "
                    "Check there, and raise `max_alerts` on its webhook to have them all sent."
                )
            )
        if group.runbook:
            reply = reply.plus(line("Runbook: ", link(group.runbook, group.runbook)))
        if group.unknown:
            reply = reply.plus(
                line(f"Not in my config, so I cannot say more about: {', '.join(group.unknown)}.")
            )
        if len(services) == 1:
            reply = await self._about(reply, row, services[0])
        elif services:
            reply = reply.plus(*await self._worst(services))
        facts = [
            group.severity,
            f"{group.firing} firing" if group.firing > 1 else "",
            *(() if services else group.labels),
        ]
        since = text("since ", when(group.since or row.created_at))
        repeats = [f"notified {row.revision} times"] if row.revision > 1 and not row.resolved_at else []
        return reply.plus(note(joined([*filter(None, facts), since, *repeats], " · ")))

    async def _about(self, reply: Reply, row: AlertGroup, service: Service) -> Reply:
        state, canary = status.row(self._tracker.latest.summary(service)), False
        cause: Found | None = None
        with suppress(Refusal, BackendError, TimeoutError):
            async with asyncio.timeout(PATIENCE):
                report = await self._reads.read(call_on(service.target, "status"), SYSTEM)
            assert isinstance(report, status.Status)
            rate = f" Error rate: {report.error_rate_detail}." if report.error_rate_detail else ""
            said = report.error_rate is not None or any(
                each.summary == report.detail for each in report.causes[:1]
            )
            detail = f" {report.detail}" if report.detail and not said else ""
            state = text(
                code(report.revision),
                f" is {report.state}, {report.readiness}.{detail}{rate}",
            )
            canary, cause = report.canary is not None, next(iter(report.causes), None)
        async with self._runtime.store.read() as tx:
            changes, history = await recent.changes(tx, service), await records.history(tx, service)
        cause = None if row.resolved_at else cause
        told = cause_parts(cause, "Likeliest cause" if cause.weight >= HARMLESS else "Also") if cause else []
        most = 1 if cause and cause.change else recent.MOST  # so that it fits a phone beside the evidence
        parts = [
            line(bold("Status"), "\n", state),
            *told,
            line(bold("What changed"), "\n", recent.told(changes, most)),
        ]
        buttons = (
            [call_button("logs", "Logs", call_on(service.target, "logs"))]
            if self._runtime.fleet.binding(service).logs
            else []
        )
        if row.resolved_at:
            return reply.plus(*parts, buttons=buttons)
        fixes = list(cause.fixes) if cause else []
        if not (cause and cause.weight >= HARMLESS) and (
            suspect := _suspect(history, row.group.since or row.created_at, canary=canary)
        ):
            parts.append(line(suspect))
            fixes.insert(0, Remedy.of("Preview rollback", call_on(service.target, "rollback")))
        if self._runtime.fleet.silences:
            only = {"alert": row.group.alertname} if row.group.alertname else {}
            hour = call_on(service.target, "silence", None, duration_seconds=3600, **only)
            buttons.append(call_button("silence", "Silence for 1 h", hour))
        return reply.plus(*parts, buttons=[*fix_buttons(fixes), *buttons])

    async def _digest(self, leader: AlertGroup) -> Reply:
        async with self._runtime.store.read() as tx:
            rows = await tx.all(AlertGroup, storm=leader.id)
        firing = [row.group for row in rows if not row.resolved_at]
        title = (
            f"Alert storm: {counted(len(firing), 'more group')} firing"
            if firing
            else "The alert storm is over"
        )
        names = Counter(group.name for group in firing or (row.group for row in rows))
        listing = [f"{count} × {name}" for name, count in names.most_common(MOST_ROWS)]
        listing += [f"and {len(names) - MOST_ROWS} other alerts"] if len(names) > MOST_ROWS else []
        known = self._runtime.config.services
        services = [
            known[key]
            for key in dict.fromkeys(key for group in firing for key in group.services)
            if key in known
        ]
        unknown = list(dict.fromkeys(name for group in firing for name in group.unknown))
        parts = [line("\n".join(listing)), *await self._worst(services)]
        parts += (
            [
                line(
                    "Not in my config: "
                    f"{', '.join(unknown[:MOST_ROWS])}{' and others' if unknown[MOST_ROWS:] else ''}."
                )
            ]
            if unknown
            else []
        )
        parts.append(
            note(
                f"{len(rows) - len(firing)} resolved. So many came at once that they share this "
                "message. Each is in the audit log."
            )
        )
        return Reply(title=text(bold(title)), tone="alarm" if firing else "good", parts=tuple(parts))

    async def _worst(self, services: Sequence[Service]) -> list[Part]:
        summaries = status.overview(await overview.summaries(self._runtime, self._tracker, services)).services
        parts = [
            line(
                status.row(each),
                buttons=[call_button("status", "Status", call_on(each, "status"))],
            )
            for each in summaries[:MOST_ROWS]
        ]
        more = (
            [note(f"And {counted(len(summaries) - MOST_ROWS, 'more service')}.")]
            if len(summaries) > MOST_ROWS
            else []
        )
        return [heading("Services, worst first"), *parts, *more] if parts else []


def _suspect(history: History, since: datetime, *, canary: bool) -> str | None:
    """Where no cause was found: a change that came just before, if there is a way back from it."""
    if canary:
        return "A canary is running, and may be the cause."
    live = history.live
    way_back = history.last_stable or any(each.health in GOOD for each in history.run[:-1])
    # Sources round an alert's start, so it can seem to come just before the change that caused it.
    if (
        not (live and way_back)
        or live.revert
        or not -timedelta(minutes=1) <= since - live.began <= SUSPECT_FOR
    ):
        return None
    what = "An edit" if live.kind == "edit" else live.version.revision
    return f"{what} went out {span(since - live.began)} before this began. Nothing but the time links them."
