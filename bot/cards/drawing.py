"""A card, drawn from its rows alone. It should read in five seconds on a phone."""

from collections.abc import Sequence

from bot.cards import groups, previews
from bot.cards.previews import RulesOf
from bot.domain.meanings import MakeCall
from bot.domain.quantities import counted
from bot.domain.replies import Button, Reply, bold, listed, member, text, warning, when
from bot.store.tables import Card, Operation


def card(card: Card, operations: Sequence[Operation], approvers: Sequence[str], rules_of: RulesOf) -> Reply:
    """`operations` are those that were asked for."""
    waiting, first = card.state == "previewed", operations[0]
    rules = [rules_of(each.service, each.environment) for each in operations]
    writable = not any(each.read_only for each in rules)
    if card.is_single:
        reply = _of_one(first, card.plan.notes).plus(*groups.left_out(card))
    else:
        reply = Reply(
            title=text(bold(f"{card.plan.title}: {counted(len(operations), 'change')}")),
            parts=tuple(groups.particulars(card, operations, rules_of)),
        )
    facts = [*reply.facts, ("Asked by", card.requester.shown)]
    facts += [("Reason", text(reason))] if (reason := first.call.arguments.get("reason")) else []
    facts += [("Runs", text(when(first.plan.run_at)))] if first.plan.run_at else []
    facts += [("Approved by", listed(map(member, approvers), "and"))] if approvers else []
    parts = [warning("Break glass: ", first.break_glass)] if first.break_glass else []
    if waiting and writable:
        facts += previews.who_may_approve(operations, approvers, rules_of)
        parts += previews.why_one_more(operations, rules_of)
        facts.append(("Expires", text(when(card.expires_at))))
        buttons = _deciding(card, operations, glass=all(each.break_glass for each in rules))
    elif waiting:
        parts, buttons = [warning("Read-only mode: this is only a preview and cannot be applied.")], []
    else:
        parts.append(
            previews.standing(first, card.progress) if card.is_single else groups.standing(card, operations)
        )
        buttons = _steering(card, first)
    if not card.is_single or card.plan.left_out[groups.MOST_WARNINGS :]:
        buttons.append(Button(action="details", label="Details", value=card.id))
    asks = card.progress.asked_at and not card.ended_at
    tone = "unsure" if asks else previews.TONES.get(first.state if card.is_single else card.state, "ended")
    return reply.model_copy(update={"facts": tuple(facts), "tone": tone}).plus(*parts, buttons=buttons)


def details(card: Card, operations: Sequence[Operation]) -> str:
    """All that each operation would have shown on a card of its own."""
    whole = "\n\n".join(str(_of_one(each, ())) for each in operations)
    return "\n".join([whole, "", *card.plan.left_out])


def _of_one(operation: Operation, remarks: Sequence[str]) -> Reply:
    plan = operation.plan
    return Reply(
        title=text(bold(previews.subject(operation) + previews.extent(plan))),
        facts=tuple(previews.facts(plan)),
        parts=tuple(previews.particulars(plan, remarks, waiting=operation.state == "previewed")),
    )


def _deciding(card: Card, operations: Sequence[Operation], *, glass: bool) -> list[Button]:
    name, typed = card.id, any(each.plan.confirm for each in operations)
    return [
        Button(action="approve", label="Approve…" if typed else "Approve", value=name, style="primary"),
        Button(action="deny", label="Deny", value=name, style="danger"),
        Button(action="cancel", label="Cancel", value=name),
        *([Button(action="break_glass", label="Break glass…", value=name)] if glass else []),
        *(
            Button(action="instead", label=each.label, meaning=MakeCall(call=each.call, replaces=name))
            for each in (operations[0].plan.alternatives if card.is_single else ())
        ),
    ]


def _steering(card: Card, first: Operation) -> list[Button]:
    if card.is_single:
        scheduled = first.state == "approved" and first.plan.run_at
        return [Button(action="cancel", label="Cancel", value=card.id)] if scheduled else []
    return [] if card.ended_at or card.progress.halted else groups.steering(card)
