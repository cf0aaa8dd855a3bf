"""Says what is wrong with one service: gathers the evidence, runs the checks, and links causes to changes."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from backends.cancellation import gather
from backends.contract import BackendError, Cause, Check, Facts, Json, Observation
from backends.redaction import redact_values
from bot.config.resolved import Service
from bot.domain.diagnosis import Diagnosis, Found, recent
from bot.domain.history import History
from bot.domain.ledger import Write
from bot.domain.readings import ErrorsNow
from bot.releases.diagnosis import blame, checks, fixes
from bot.releases.diagnosis.gathering import PATIENCE, Gathering
from bot.runtime import Runtime
from bot.store import audit, ledger

MOST_CAUSES = 5


async def diagnose(
    runtime: Runtime,
    service: Service,
    seen: Observation,
    errors: ErrorsNow | None,
    history: History,
    *,
    thorough: bool,
) -> Diagnosis:
    """`history` should be up to date with `seen`. It raises nothing that a platform says."""
    facts, unread = await Gathering(runtime, service, seen, errors, history).run(thorough)
    every = {each.name: each for each in (*checks.CHECKS, *facts.platform.checks, *runtime.fleet.checks)}
    causes, checked, skipped = _run(list(every.values()), facts, unread)
    served_well = bool(history.live and history.live.served_well)
    causes = [checks.singled_out(each, facts, served_well) for each in causes]
    failed_at = await _failed_at(runtime, service, history)
    causes += checks.on_record(history.live, failed_at, causes, facts.now)
    causes.sort(key=lambda each: -each.weight)
    past: Sequence[Write] = ()
    if causes or thorough:
        async with runtime.store.read() as tx:
            past = await ledger.of(tx, service.name, service.environment)
    found = await gather(*(_linked(runtime, service, e, facts, past, history, failed_at) for e in causes))
    diagnosis = Diagnosis(
        causes=tuple(found),
        changes=recent(past, facts.now),
        checked=tuple(checked),
        unread=tuple(f"{', '.join(names)}: {why}" for why, names in skipped.items()),
    )
    return Diagnosis.model_validate(redact_values(diagnosis.model_dump(), runtime.store.redact))


def _run(
    every: Sequence[Check], facts: Facts, unread: dict[str, str]
) -> tuple[list[Cause], list[str], dict[str, list[str]]]:
    causes, checked, skipped = list[Cause](), list[str](), dict[str, list[str]]()
    has = {"logs": facts.logs, "metrics": facts.traffic, "earlier logs": facts.known_patterns is not None}
    read = {*facts.platform.objects, *filter(has.get, has)}
    if why := unread.get("platform"):
        skipped[why] = ["all that lies around the workload"]
    for check in every:
        why = next((unread[each] for each in check.needs if each in unread), None)
        if not why and read >= set(check.needs):
            try:
                causes += list(check.find(facts))
                checked.append(check.name)
            except BackendError as error:  # a plug-in's fault
                why = str(error).rstrip(".")
        if why:
            skipped.setdefault(why, []).append(check.name)
    return _without_symptoms(causes)[:MOST_CAUSES], checked, skipped


def _without_symptoms(causes: Sequence[Cause]) -> list[Cause]:
    """Weightiest first. A lesser cause on the very same instances only follows from it."""
    kept: list[Cause] = []
    for cause in sorted(causes, key=lambda each: -each.weight):
        if not (cause.instances and any({*cause.instances} <= {*each.instances} for each in kept)):
            kept.append(cause)
    return kept


async def _failed_at(runtime: Runtime, service: Service, history: History) -> datetime | None:
    """When the tracker reported that what is live had failed. The release record keeps only the cause."""
    if not (history.live and history.live.failure):
        return None
    names: Json = {"service": service.name, "environment": service.environment}
    async with runtime.store.read() as tx:
        found = await audit.latest(tx, 1, since=history.live.began, event=("regressed", "unhealthy"), **names)
    return found[0].moment if found else None


async def _linked(
    runtime: Runtime,
    service: Service,
    cause: Cause,
    facts: Facts,
    past: Sequence[Write],
    history: History,
    failed_at: datetime | None,
) -> Found:
    link = blame.link(cause, facts, past, history, service.rules.verify, failed_at)
    if cause.kind == "errors" and link.change and await _errors_before(runtime, service, link.change, facts):
        link = blame.Link(words=f"The errors began before the last change: {link.change.in_plain_text}.")
    offered, lacking = fixes.allowed(cause, link, facts, service, runtime.fleet, past, history)
    return Found(
        **cause.model_dump(include={"kind", "summary", "weight", "evidence", "log"}),
        change=link.words,
        blamed=link.change.id if link.change and link.proven else None,
        advice=" ".join(lacking if link.proven and offered else (*filter(None, [cause.advice]), *lacking)),
        fixes=tuple(offered),
    )


async def _errors_before(runtime: Runtime, service: Service, change: Write, facts: Facts) -> bool:
    if (metrics := runtime.fleet.binding(service).metrics) and facts.error_limit is not None:
        with suppress(BackendError, TimeoutError):
            async with asyncio.timeout(PATIENCE):
                rates = await metrics.error_rates(change.at - timedelta(minutes=1), change.at)
            return bool(rates) and rates[-1][1] > facts.error_limit
    return False
