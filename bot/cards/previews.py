"""What a card says of one operation, and of who may approve."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from backends.contract import Version
from bot.config.settings import Rules
from bot.domain.history import describe
from bot.domain.plans import Member, Plan, reading
from bot.domain.progress import CardProgress
from bot.domain.quantities import span
from bot.domain.replies import (
    Part,
    Text,
    Tone,
    block,
    bold,
    code,
    joined,
    line,
    link,
    logs,
    member,
    named,
    note,
    text,
    warning,
)  # fmt: skip
from bot.store.tables import Operation

RulesOf = Callable[[str, str], Rules]  # by service and environment
MOST_DIFFERENCES = 25
DIGEST = re.compile(r"(sha256:[0-9a-f]{12})[0-9a-f]{52}")  # the audit log has them whole
TONES: dict[str, Tone] = {
    "previewed": "waiting",
    "approved": "working",
    "started": "working",
    "succeeded": "good",
    "failed": "bad",
    "unverified": "unsure",
}


def subject(operation: Operation) -> str:
    return f"{operation.plan.title} in {operation.environment}"


def movement(plan: Plan) -> Text:
    before, after = plan.prepared.before, plan.prepared.after
    return text("stays on ", code(after)) if before == after else text(code(before), " → ", code(after))


def extent(plan: Plan) -> str:
    extent = " ".join(
        filter(None, (plan.scope, f"for {span(plan.revert_after)}" if plan.revert_after else ""))
    )
    return f" {extent}" if extent.startswith(("to ", "for ")) else f": {extent}" if extent else ""


def facts(plan: Plan) -> list[tuple[str, Text]]:
    found = [("Change", movement(plan))]
    if plan.afterwards:
        found.append(("Afterwards", text(plan.afterwards)))
    if plan.prepared.commits:
        found.append(("Commits", text(link("Between the two versions", plan.prepared.commits))))
    return found


def particulars(plan: Plan, remarks: Sequence[str], *, waiting: bool) -> list[Part]:
    typed = " The approver types the service's name." if waiting else ""
    parts = [warning(plan.confirm, typed)] if plan.confirm else []
    parts += also_moved(plan)
    parts += [logs(plan.log_tail)] if plan.log_tail else []
    parts += map(warning, (*plan.warnings, *plan.prepared.warnings))
    parts += [block(DIGEST.sub(r"\1…", diff))] if (diff := difference(plan)) else []
    if said := [*remarks, *plan.notes, *plan.prepared.notes, *consequences(plan)]:
        parts.append(note("\n".join(said)))
    return parts


def eligible(operations: Sequence[Operation], approvers: Sequence[str], rules_of: RulesOf) -> list[str]:
    lists = _approver_lists(operations, rules_of)
    return list(dict.fromkeys(each for who, _ in lists for each in who if each not in approvers))


def _moved(operations: Sequence[Operation]) -> list[Member]:
    own = [Member(service=each.service, environment=each.environment, plan=each.plan) for each in operations]
    return [*own, *(other for operation in operations for other in operation.plan.members)]


def _approver_lists(
    operations: Sequence[Operation], rules_of: RulesOf
) -> dict[tuple[tuple[str, ...], int], list[str]]:
    """Who may approve and how many must, each with the services that go by that."""
    lists: dict[tuple[tuple[str, ...], int], list[str]] = {}
    first, one_place = operations[0], len({each.environment for each in operations}) == 1
    for each in _moved(operations):
        rules = rules_of(each.service, each.environment).for_plan(each.plan)
        barred = (
            () if rules.may_self_approve(each.plan.traits) else (first.requester.user, *each.plan.holders)
        )
        who = tuple(user for user in rules.approvers if user not in barred)
        where = "" if one_place and each.environment == first.environment else f" in {each.environment}"
        if (name := each.service + where) not in (names := lists.setdefault((who, rules.approvals), [])):
            names.append(name)
    return lists


def who_may_approve(
    operations: Sequence[Operation], approvers: Sequence[str], rules_of: RulesOf
) -> list[tuple[str, Text]]:
    lists = _approver_lists(operations, rules_of)
    if len(lists) > 1:
        rows = [
            text(f"{some_of(_shortened(services, lists))}: {count} of ", named(who) or text("nobody"))
            for (who, count), services in lists.items()
        ]
        return [("Each needs its own approval", joined(rows))]
    [(_, count)] = lists
    label = f"Needs {count - len(approvers)} more of" if count > 1 else "Who may approve"
    who = eligible(operations, approvers, rules_of)
    too_few = 0 < len(who) < count - len(approvers) and not any(each.startswith("S") for each in who)
    advice = ". That is too few. Have someone else ask, or add an approver."
    return [(label, text(named(who) or "nobody", advice if too_few else ""))]


def why_one_more(operations: Sequence[Operation], rules_of: RulesOf) -> list[Part]:
    if not any(
        each.plan.basis
        and each.plan.basis.holders is None
        and not rules_of(each.service, each.environment).for_plan(each.plan).self_approval
        for each in _moved(operations)
    ):
        return []
    client = operations[0].requester.client
    return [
        note(
            "This needs one more approver than usual, because any approver could be the person who "
            f"holds the token of {client}. To avoid that, set ", code(f"mcp.clients.{client}.holders"), ".",
        )
    ]  # fmt: skip


def also_moved(plan: Plan) -> list[Part]:
    rows = [
        text(
            bold(each.service),
            f" in {each.environment}: ",
            each.remark or (reading(each.reads) if each.reads else movement(each.plan)),
            "" if each.certain or each.reads or each.remark else " (perhaps)",
        )
        for each in plan.members
        if not each.operation
    ]
    rows += [text(f"{each}. It is not in Handrail's config.") for each in plan.strangers]
    verb = "touches" if any(each.address.kind == "config" for each in plan.prepared.differences) else "moves"
    return [warning(joined([text(f"This also {verb}:"), *rows]))] if rows else []


def _shortened(services: list[str], lists: Mapping[Any, list[str]]) -> list[str]:
    """An environment's name alone, where all of several services there go by the same list."""
    places = [each.partition(" in ")[2] for each in services]
    everywhere = [each.partition(" in ")[2] for some in lists.values() for each in some]
    return [
        place if place and 1 < places.count(place) == everywhere.count(place) else service
        for service, place in zip(services, places, strict=True)
    ]


def some_of(names: Sequence[str], most: int = 4) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


def difference(plan: Plan) -> str:
    if plan.prepared.diff:
        return plan.prepared.diff.rstrip("\n")
    lines = [describe(each) for each in plan.prepared.differences]
    more = (
        [f"… and {len(lines) - MOST_DIFFERENCES} more, all in the audit log"]
        if len(lines) > MOST_DIFFERENCES
        else []
    )
    return "\n".join(lines[:MOST_DIFFERENCES] + more)


def consequences(plan: Plan) -> list[str]:
    if (replaced := plan.prepared.replaces_instances) is None or not plan.traits.goes_back:
        return covered(plan)
    return [
        "Running pods will be replaced." if replaced else "Healthy pods are kept, not replaced.",
        *covered(plan),
    ]


def covered(plan: Plan) -> list[str]:
    """What else the approval covers."""
    said = []
    if plan.revert_after:
        to = "" if plan.prepared.undone in ("", plan.prepared.before) else f" to {plan.prepared.undone}"
        said.append(
            f"After {span(plan.revert_after)} it is put back{to}, unless someone has changed it. This "
            "approval covers that."
        )
    if plan.run_at:
        said.append("If a lock or an outage holds it up then, it waits for up to a day.")
    if plan.on_failure:
        way = (
            f"rolled back to {plan.on_failure.revision}"
            if isinstance(plan.on_failure, Version)
            else "removed"
        )
        said.append(f"If it fails, it is {way} automatically, once. This approval covers that.")
    if plan.prepared.resume:
        said.append("Automatic sync stays off until someone presses Resume.")
    return said


def unchanged(card: CardProgress) -> str:
    """Of a card that ended before any write."""
    return "It may have run after the backup was taken." if card.restored else "Nothing was changed."


def standing(operation: Operation, card: CardProgress) -> Part:
    """How far an approved or ended operation has come."""
    words = operation.progress.words
    if operation.state == "approved" and words:
        return line(bold("Due, and waiting."), " ", words)
    if operation.state == "approved" and operation.plan.run_at:
        return line(bold("Scheduled."), " Policy and the plan are checked again when it runs.")
    if operation.state in ("approved", "started"):
        return line(bold("Running."), " ", words or "Its verdict will be in the thread.")
    by = text(" by ", member(operation.ended_by)) if operation.ended_by else ()
    since = {"succeeded": " A later look found it well.", "failed": " A later look found it failing."}
    after = since.get(operation.progress.corrected or "", "") if operation.outcome else f" {unchanged(card)}"
    return line(bold(operation.state.capitalize()), by, ".", after)
