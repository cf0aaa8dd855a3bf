"""Turns a draft into a call, or into the one question that stands in its way."""

from collections.abc import Sequence

from pydantic import ValidationError

from bot.actions import slots
from bot.actions.base import Action, Actions
from bot.domain.calls import Call, Catalogue
from bot.domain.doubts import CONFIRM
from bot.language.meaning import Arguments, Context, Draft, Question, Understanding

MOST_CALLS = 5


def described(action: Action, arguments: Arguments) -> str:
    """Such as "scale checkout to 8 in staging"."""
    given = [(slot, arguments.get(slot.name)) for slot in environment_last(action)]
    parts = [slot.summary(value) for slot, value in given if value is not None]
    return " ".join(filter(None, (action.name, *parts)))


def environment_last(action: Action) -> list[slots.Slot]:
    return sorted(action.slots, key=lambda slot: isinstance(slot, slots.Environment))


def settle(
    drafts: Sequence[Draft], context: Context, catalogue: Catalogue, actions: Actions
) -> Understanding:
    calls: list[Call] = []
    question = None
    borrowed: list[str] = []
    notes: list[str] = []
    corrects = False
    for draft in drafts[:MOST_CALLS]:
        action = actions[draft.action]
        draft = _completed(draft, action, context, catalogue)
        if draft.doubts and question:
            notes.append(f"I left out `{described(action, draft.arguments)}`. Ask for it next.")
        elif draft.doubts:
            doubt = draft.doubts[0]
            text = doubt.text or f"Do you want me to {described(action, draft.arguments)}?"
            question = Question(text=text, choices=tuple(doubt.options), draft=draft)
        elif problem := _invalid(draft, action):
            notes.append(problem)
        elif (call := Call(action=draft.action, arguments=draft.arguments)) in calls:
            continue
        elif action.changes and any(_clash(call, other) for other in calls):
            notes.append(f"I left out `{described(action, draft.arguments)}`. Ask for it next.")
        else:
            calls.append(call)
            borrowed += draft.from_context
            corrects = corrects or draft.corrects
            notes += filter(None, [draft.note])
    if left := drafts[MOST_CALLS:]:
        first = described(actions[left[0].action], left[0].arguments)
        notes.append(f"I take {MOST_CALLS} requests at a time, so I left out `{first}` and any after it.")
    return Understanding(
        calls=tuple(calls),
        question=question,
        message=" ".join(dict.fromkeys(notes)) or None,
        from_context=tuple(dict.fromkeys(borrowed)),
        corrects=corrects,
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
    call = slots.Unfinished(action.name, action.changes, action.slots, arguments, catalogue)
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
    for name, value in known.items():
        if value and missing(name):
            arguments[name] = value
            borrowed.append(name)
    for slot in reversed(environment_last(action)):
        if missing(slot.name) and (default := slot.assume(call)) is not None:
            arguments[slot.name] = default
    doubts += filter(None, [slot.ask(call) for slot in environment_last(action) if missing(slot.name)])
    if not doubts:  # until then, None keeps the context from filling a gap left on purpose
        arguments = {name: value for name, value in arguments.items() if value is not None}
    doubts.sort(key=lambda doubt: (doubt.about != "service", doubt.about == CONFIRM))
    update = {"arguments": arguments, "doubts": tuple(doubts), "from_context": tuple(borrowed)}
    return draft.model_copy(update=update)


def _invalid(draft: Draft, action: Action) -> str | None:
    try:
        action.arguments.model_validate(draft.arguments)
    except ValidationError as error:
        return f"I can't use {action.misfit(error)}. Write it as `{action.usage}`."
    return None
