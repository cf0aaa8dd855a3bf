"""Turns a cause's fixes into buttons, where the config and the platform allow them. No I/O."""

from collections.abc import Sequence
from decimal import Decimal

from backends.contract import Cause, Facts, Fix, RestartInstance, Restore, Scale, amount, spelled_size
from bot.actions.slots.revisions import LAST_CHANGE, LAST_OF_KIND
from bot.config.resolved import Service
from bot.domain.calls import Options, call_on
from bot.domain.diagnosis import Remedy
from bot.domain.history import History
from bot.domain.ledger import Write, decisions
from bot.domain.replies import Refusal
from bot.releases.diagnosis.blame import Link
from bot.runtime import Fleet


def allowed(
    cause: Cause,
    link: Link,
    facts: Facts,
    service: Service,
    fleet: Fleet,
    past: Sequence[Write],
    history: History,
) -> tuple[list[Remedy], list[str]]:
    """Also gives why any is missing."""
    binding, own, lacking = fleet.binding(service), list[Remedy](), list[str]()
    for fix in cause.fixes:
        action = fleet.actions.get(fix.action)
        needs = RestartInstance if "instance" in fix.arguments else action and action.needs
        if action and (not isinstance(needs, type) or binding.handles(needs)):
            try:
                fix = _within_bounds(fix, facts, service)
                own.append(Remedy.of(fix.label, call_on(service.target, fix.action, **fix.arguments)))
            except Refusal as refusal:
                lacking.append(str(refusal))
    kind = Scale if link.change and link.change.kind == "replicas" else Restore
    back = _going_back(link, facts, service, past, history) if binding.handles(kind) else []
    return [*back, *own] if link.proven else [*own, *back], lacking


def _within_bounds(fix: Fix, facts: Facts, service: Service) -> Fix:
    if fix.action == "scale" and isinstance(wanted := fix.arguments.get("replicas"), int):
        bounds = service.rules.replicas
        count = bounds.max if bounds and facts.seen.live.desired < bounds.max < wanted else wanted
        service.check_replicas(count)
        return fix.model_copy(update={"label": f"Scale to {count}", "arguments": {"replicas": count}})
    if fix.action == "resize" and (factor := str(fix.arguments.get("memory"))).startswith("x"):
        sizes, now = service.size_bounds("memory"), amount(facts.platform.sizes.get("memory"))
        least, most = amount(sizes.min) or Decimal(), amount(sizes.max) or Decimal()
        if not now:
            raise Refusal("It has no memory limit, so its node is short of memory.")
        if now >= most:
            raise Refusal(
                f"Its memory is at the most that I may set, services.{service.name}.resources.memory.max."
            )
        wanted = max(now * Decimal(factor[1:]), least)
        size = sizes.max if wanted >= most else spelled_size("memory", wanted)
        return fix.model_copy(update={"label": f"Resize to {size}", "arguments": {"memory": size}})
    return fix


def _going_back(
    link: Link, facts: Facts, service: Service, past: Sequence[Write], history: History
) -> list[Remedy]:
    change, subject = link.change, service.target
    if link.canary:
        return [Remedy.of("Remove the canary", call_on(subject, "rollback", Options(reading="canary")))]
    if not change or change.why_final or change.deleted or not change.counts:
        return []
    later = [each for each in decisions(past) if each.id > change.id and each.change_set != change.change_set]
    if change.kind == "image":
        options = Options(reading="main" if facts.seen.canary else None)
        if not history.default_target(facts.seen):
            return []
        # A plain rollback may pass a lock, but it would take a later edit for the suspect.
        if any(each.kind == "image" for each in later) or all(each.aspect != "state" for each in later):
            return [Remedy.of("Preview rollback", call_on(subject, "rollback", options))]
    return [
        Remedy.of(
            "Undo that change",
            call_on(subject, "rollback", Options(changes=(change.id,)), target=_target(change, later)),
        )
    ]


def _target(change: Write, later: Sequence[Write]) -> str:
    """How an agent, which cannot give a change's id, would name it."""
    named = (
        name for name, kind in LAST_OF_KIND.items() if later and change.kind != "edit" and kind == change.kind
    )
    return next(named, LAST_CHANGE)
