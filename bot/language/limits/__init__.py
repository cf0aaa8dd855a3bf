"""Holds calls to the rest of the message: no card is wider, longer or sooner than the words."""

from collections.abc import Sequence

from bot.language.limits import amounts, members, places, times
from bot.language.limits.request import VALUES, Request
from bot.language.meaning import Context
from bot.language.message import Message, of_kind
from bot.language.sources import Sourced
from bot.language.values import leaves

_OF_A_CHANGE = (
    places.service, places.environment, places.unknown_place, amounts.other_values, amounts.earlier_release,
    times.period, times.end, times.start, times.condition, members.left_out, amounts.part,
)  # fmt: skip
_OF_A_READ = (places.service, places.unknown_place)


def hold_to_words(calls: Sequence[Sourced], message: Message, context: Context) -> None:
    """Adds a question where a limit was dropped, and a note that names whatever else was."""
    for call in calls:
        places.fill_names(call, message, alone=len(calls) == 1)
    used = [word for call in calls for word in call.used]
    rest = [word for word in message.words if word not in used]
    changes = [call for call in calls if call.action.changes]
    included: list[str] = []
    for call in calls:
        request = Request(call, changes, message, context, rest)
        checks = _OF_A_CHANGE if call.action.changes else _OF_A_READ
        for check in (*checks, times.end) if call.action.name == "lock" else checks:
            for doubt in list(check(request)):
                call.ask(doubt)
        included += members.covered(request).parts if call.action.changes else []
        if call.action.changes and not call.doubts and (phrase := request.qualifier()):
            call.notes.append(f'This card takes no account of "{phrase}".')
        if not changes and (unread := members.unread_exception(request)):
            call.notes.append(unread)
    # What a question offers may yet be done.
    options = [each for call in calls for doubt in call.doubts for each in doubt.options.values()]
    covered = [*(word.value for word in used), *(value for each in options for value in each.values())]
    covered += [*included, *(name for call in changes for name in call.spares)]
    left = [
        word.text[:60]
        for word in of_kind(rest, "service", "environment", *(VALUES if changes else ()))
        if not (message.excluded(word) or leaves(word, message) or word.value in covered)
    ]
    if left and any(call.action.slots for call in calls):
        (changes or calls)[0].notes.append(
            f"Not done, though you mention it: {', '.join(dict.fromkeys(left))}."
        )
