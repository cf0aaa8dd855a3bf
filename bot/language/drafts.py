"""Turns a draft into a call, or into the one question that stands in its way."""

from collections.abc import Sequence

from pydantic import ValidationError

from bot.actions import slots
from bot.actions.base import Action, Actions
from bot.domain.calls import EXCLUDING, Call, Catalogue
from bot.domain.doubts import CONFIRM
from bot.language.meaning import Context, Draft, Question, Understanding

MOST_CALLS = 5


def settle(
    drafts: Sequence[Draft], context: Context, catalogue: Catalogue, actions: Actions, in_order: bool = False
) -> Understanding:
    """Requests that are `in_order` all wait for a question about any of them."""

    def described(draft: Draft) -> str:
        return actions[draft.action].described(draft.arguments)

    completed = [_completed(draft, actions[draft.action], context, catalogue) for draft in drafts]
    distinct = [draft for at, draft in enumerate(completed) if draft not in completed[:at]]
    one_card = len({draft.action for draft in distinct}) == 1 and actions[distinct[0].action].changes
    most = len(distinct) if one_card else MOST_CALLS  # a card has a limit of its own
    taken, left, notes = distinct[:most], distinct[most:], []
    if left:
        named = ", ".join(f"`{described(draft)}`" for draft in left)
        notes.append(f"I take {MOST_CALLS} requests at a time, so I left out {named}.")
    question = None
    if any(draft.doubts for draft in taken):
        held = [each for each in taken if each.doubts or (in_order and actions[each.action].changes)]
        at, asked = next((at, draft) for at, draft in enumerate(held) if draft.doubts)
        doubt, taken = asked.doubts[0], [draft for draft in taken if draft not in held]
        question = Question(
            text=doubt.text or f"Do you want me to {described(asked)}?",
            choices=tuple(doubt.options),
            draft=asked,
            before=tuple(held[:at]),
            after=tuple(held[at + 1 :]),
            in_order=in_order,
        )
    calls: list[Call] = []
    kept: list[Draft] = []
    for draft in taken:
        call = Call(action=draft.action, arguments=draft.arguments, options=draft.options, wave=draft.wave)
        if problem := _invalid(draft, actions[draft.action]):
            notes.append(problem)
            if in_order:
                return Understanding(message=f"{problem} The steps depend on each other, so none has a card.")
        elif call in calls:
            continue
        elif actions[call.action].changes and any(_clash(call, c) for c in calls):
            notes.append(f"I left out `{described(draft)}`. Ask for it next.")
        else:
            calls.append(call)
            kept.append(draft)
    return Understanding(
        calls=tuple(calls),
        question=question,
        message=" ".join(dict.fromkeys(notes)) or None,
        remarks=tuple(dict.fromkeys(draft.note for draft in kept if draft.note)),
        in_order=in_order,
        from_context=tuple(dict.fromkeys(name for draft in kept for name in draft.from_context)),
        corrects=any(draft.corrects for draft in kept),
        card=next((draft.card for draft in kept if draft.card), None),
    )


def _clash(call: Call, other: Call) -> bool:
    """Two values for one thing, as in "scale to 5 and then back to 3"."""
    same_place = all(
        call.arguments.get(name) == other.arguments.get(name) for name in ("service", "environment")
    )
    return call.action == other.action and same_place


def _completed(draft: Draft, action: Action, context: Context, catalogue: Catalogue) -> Draft:
    """The one place where a gap is filled: from the context, else by a default, else by a question."""
    arguments, doubts, borrowed = dict(draft.arguments), list(draft.doubts), list(draft.from_context)
    doubted = frozenset(doubt.about for doubt in doubts)
    call = slots.Unfinished(action.name, action.changes, action.slots, arguments, catalogue, doubted)
    place = catalogue.environment(context.environment or "")
    known = {
        "service": catalogue.service(context.service or ""),
        "environment": None if place == call.value(slots.Source) else place,
    }

    def missing(name: str) -> bool:
        return name not in arguments and all(doubt.about != name for doubt in doubts)

    for slot in action.slots:
        if slot.name in arguments and (doubt := slot.doubt(arguments[slot.name])):
            del arguments[slot.name]
            doubts.append(doubt)
    for slot in action.slots:
        if (value := known.get(slot.name)) and missing(slot.name) and slot.borrows(call):
            arguments[slot.name] = value
            borrowed.append(slot.name)
    for slot in reversed(action.environment_last):
        if missing(slot.name) and (default := slot.assume(call)) is not None:
            arguments[slot.name] = default
    doubts += filter(None, [slot.ask(call) for slot in action.environment_last if missing(slot.name)])
    if left_out := _left_out(draft, action, call):
        arguments[EXCLUDING] = " and ".join(left_out)
    if not doubts:  # until then, None keeps the context from filling a gap left on purpose
        arguments = {name: value for name, value in arguments.items() if value is not None}
    if any(doubt.about == CONFIRM and doubt.text for doubt in doubts):  # one confirmation is enough
        doubts = [doubt for doubt in doubts if doubt.text]
    doubts.sort(key=lambda doubt: (doubt.about != "service", doubt.about == CONFIRM))
    update = {"arguments": arguments, "doubts": tuple(doubts), "from_context": tuple(borrowed)}
    return draft.model_copy(update=update)


def _left_out(draft: Draft, action: Action, call: slots.Unfinished) -> list[str]:
    """ "Restart auth, not search" excludes nothing, since that call never covered search."""
    whole = Call(action=draft.action, arguments=dict(call.arguments))
    names, period = whole.excluded, bool(call.value(slots.Since))
    for part in whole.parts if draft.spares and action.slot(slots.Excluding) else ():
        service, place = map(part.arguments.get, ("service", "environment"))
        # A read that names no service covers them all, and likewise with no environment.
        every_service = not service and (period or not call.changes)
        for each in [place] if place or call.changes else call.catalogue.environments:
            names += slots.Covered(call.catalogue, service, each, every_service).among(draft.spares)
    return list(dict.fromkeys(names))


def _invalid(draft: Draft, action: Action) -> str | None:
    try:
        action.inputs.model_validate(draft.arguments)
    except ValidationError as error:
        return f"I can't use {action.misfit(error)}. Write it as `{action.usage}`."
    return None
