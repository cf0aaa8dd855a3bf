"""An operation's card, drawn from its row alone. It should read in five seconds on a phone."""

import re
from collections.abc import Callable, Sequence

from backends.contract import Version
from bot.config.settings import Rules
from bot.domain.history import describe
from bot.domain.meanings import MakeCall
from bot.domain.plans import Member, Plan
from bot.domain.quantities import span
from bot.domain.replies import (
    Button,
    Part,
    Reply,
    Text,
    Tone,
    block,
    bold,
    code,
    joined,
    line,
    listed,
    logs,
    member,
    named,
    note,
    text,
    warning,
    when,
)  # fmt: skip
from bot.store.tables import Operation

RulesOf = Callable[[str, str], Rules]  # by service and environment
MOST_DIFFERENCES = 25
_DIGEST = re.compile(r"(sha256:[0-9a-f]{12})[0-9a-f]{52}")  # the audit log has them whole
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


def _extent(plan: Plan) -> str:
    extent = " ".join(
        filter(None, (plan.scope, f"for {span(plan.revert_after)}" if plan.revert_after else ""))
    )
    return f" {extent}" if extent.startswith(("to ", "for ")) else f": {extent}" if extent else ""


def card(operation: Operation, approvers: Sequence[str], rules_of: RulesOf) -> Reply:
    rules = rules_of(operation.service, operation.environment)
    plan, waiting = operation.plan, operation.state == "previewed"
    facts = [("Change", movement(plan)), ("Asked by", operation.requester.shown)]
    if plan.afterwards:
        facts.insert(1, ("Afterwards", text(plan.afterwards)))
    if reason := operation.call.arguments.get("reason"):
        facts.append(("Reason", text(reason)))
    if plan.run_at:
        facts.append(("Runs", text(when(plan.run_at))))
    if approvers:
        facts.append(("Approved by", listed(map(member, approvers), "and")))
    if waiting and not rules.read_only:
        facts += _who_may_approve(operation, approvers, rules_of)
        facts.append(("Expires", text(when(operation.expires_at))))

    parts = (
        [warning(plan.confirm, " The approver types the service's name." if waiting else "")]
        if plan.confirm
        else []
    )
    parts += _also_moved(plan)
    parts += [logs(plan.log_tail)] if plan.log_tail else []
    parts += map(warning, (*plan.warnings, *plan.prepared.warnings))
    parts += [block(_DIGEST.sub(r"\1…", diff))] if (diff := difference(plan)) else []
    if remarks := [*operation.remarks, *plan.notes, *plan.prepared.notes, *consequences(plan)]:
        parts.append(note("\n".join(remarks)))
    parts += _state(operation, rules)
    return Reply(
        title=text(bold(subject(operation) + _extent(plan))),
        tone=TONES.get(operation.state, "ended"),
        facts=tuple(facts),
        parts=tuple(parts),
        buttons=tuple(_buttons(operation, rules)),
    )


def eligible(operation: Operation, approvers: Sequence[str], rules_of: RulesOf) -> list[str]:
    lists = _approver_lists(operation, rules_of)
    return list(dict.fromkeys(each for who, _ in lists for each in who if each not in approvers))


def _approver_lists(operation: Operation, rules_of: RulesOf) -> dict[tuple[tuple[str, ...], int], list[str]]:
    """Who may approve and how many must, each with the services that go by that."""
    lists: dict[tuple[tuple[str, ...], int], list[str]] = {}
    own = Member(service=operation.service, environment=operation.environment, plan=operation.plan)
    for each in (own, *operation.plan.members):
        rules = rules_of(each.service, each.environment).for_plan(each.plan)
        barred = None if rules.may_self_approve(each.plan.traits) else operation.requester.user
        who = tuple(user for user in rules.approvers if user != barred)
        where = "" if each.environment == operation.environment else f" in {each.environment}"
        lists.setdefault((who, rules.approvals), []).append(each.service + where)
    return lists


def _who_may_approve(
    operation: Operation, approvers: Sequence[str], rules_of: RulesOf
) -> list[tuple[str, Text]]:
    lists = _approver_lists(operation, rules_of)
    if len(lists) > 1:
        rows = [
            text(f"{', '.join(services)}: {count} of ", named(who) or text("nobody"))
            for (who, count), services in lists.items()
        ]
        return [("Each needs its own approval", joined(rows))]
    [(_, count)] = lists
    label = f"Needs {count - len(approvers)} more of" if count > 1 else "Who may approve"
    return [(label, named(eligible(operation, approvers, rules_of)) or text("nobody"))]


def _also_moved(plan: Plan) -> list[Part]:
    rows = [
        text(
            bold(each.service),
            f" in {each.environment}: ",
            movement(each.plan),
            "" if each.certain else " (perhaps)",
        )
        for each in plan.members
    ]
    rows += [text(f"{each}. It is not in Handrail's config.") for each in plan.strangers]
    return [warning(joined([text("This also moves:"), *rows]))] if rows else []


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
    """What else the approval covers."""
    said = []
    if plan.prepared.replaces_instances is not None and plan.traits.goes_back:
        replaced = plan.prepared.replaces_instances
        said.append("Running pods will be replaced." if replaced else "Healthy pods are kept, not replaced.")
    if plan.revert_after:
        said.append(
            f"After {span(plan.revert_after)} it is put back, unless someone has changed it. This "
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


def _state(operation: Operation, rules: Rules) -> list[Part]:
    parts = [warning("Break glass: ", operation.break_glass)] if operation.break_glass else []
    if operation.state == "previewed":
        return (
            [warning("Read-only mode: this is only a preview and cannot be applied.")]
            if rules.read_only
            else []
        )
    words = operation.progress.words
    if operation.state == "approved" and words:
        return [*parts, line(bold("Due, and waiting."), " ", words)]
    if operation.state == "approved" and operation.plan.run_at:
        return [*parts, line(bold("Scheduled."), " Policy and the plan are checked again when it runs.")]
    if operation.state in ("approved", "started"):
        return [*parts, line(bold("Running."), " ", words or "Its verdict will be in the thread.")]
    by = text(" by ", member(operation.ended_by)) if operation.ended_by else ()
    since = {"succeeded": " A later look found it well.", "failed": " A later look found it failing."}
    after = (
        since.get(operation.progress.corrected or "", "") if operation.outcome else " Nothing was changed."
    )
    return [*parts, line(bold(operation.state.capitalize()), by, ".", after)]


def _buttons(operation: Operation, rules: Rules) -> list[Button]:
    plan, name = operation.plan, operation.id
    cancel = Button(action="cancel", label="Cancel", value=name)
    if operation.state == "approved" and plan.run_at:
        return [cancel]
    if operation.state != "previewed" or rules.read_only:
        return []
    buttons = [
        Button(
            action="approve", label="Approve…" if plan.confirm else "Approve", value=name, style="primary"
        ),
        Button(action="deny", label="Deny", value=name, style="danger"),
        cancel,
    ]
    if rules.break_glass:
        buttons.append(Button(action="break_glass", label="Break glass…", value=name))
    for alternative in plan.alternatives:
        instead = MakeCall(call=alternative.call, replaces=name)
        buttons.append(Button(action="instead", label=alternative.label, meaning=instead))
    return buttons
