"""A member of a group, a pipeline or a period that the words leave out, or may leave out."""

from collections.abc import Iterator

from bot.actions import slots
from bot.domain.calls import EXCLUDING
from bot.domain.doubts import CANCEL, LABEL_LENGTH, MOST_CHOICES, Doubt, confirmation
from bot.language import markers
from bot.language import vocabulary as v
from bot.language.limits.request import Request
from bot.language.meaning import Arguments
from bot.language.message import keys_of, of_kind
from bot.language.words import Word

_OBJECTIONS = v.NEGATIONS | v.words("let keep stay stays wait anyway already")


def covered(request: Request) -> slots.Covered:
    """What the call may come to, with the gaps that the thread or a default would fill."""
    call, context, catalogue = request.call, request.context, request.message.names.catalogue
    period = call.value(slots.Since) and not call.value(slots.Service)
    return slots.Covered(
        catalogue,
        None if period else call.value(slots.Service) or context.service,
        call.value(slots.Environment) or context.environment or catalogue.default_environment,
        every_service=bool(period),
    )


def left_out(request: Request) -> Iterator[Doubt]:
    """No wording that code does not know, and no exception that a model dropped, gives the wider card."""
    call, message, reach = request.call, request.message, covered(request)
    used = [word for each in request.changes for word in each.used]
    parts = [
        word
        for word in of_kind(message.words, "service", "environment")
        if word not in used and reach.has_part(word.value) and word.value not in call.spares
    ]
    hints = request.marked(markers.SPARES)
    unclear = [word.value for word in parts if hints or not _is_wanted(word, request)]
    if names := list(dict.fromkeys(unclear)):
        listed, them = " and ".join(names), "it" if len(names) == 1 else "them"
        options: dict[str, Arguments] = {f"Leave {them} out": {EXCLUDING: listed}}
        options |= {f"Include {them}": {EXCLUDING: None}, CANCEL: {}}
        yield Doubt(
            about=EXCLUDING, text=f"You mention {listed}. Should I leave {them} out?", options=options
        )
    elif reach.parts and (
        hints or call.spares_unknown or message.spares_unknown or _mistypes(request, reach)
    ):
        others = [name for name in reach.parts if name not in call.spares]
        more = " else" if len(others) < len(reach.parts) else ""
        options = {name[:LABEL_LENGTH]: {EXCLUDING: name} for name in others[:MOST_CHOICES]}
        options |= {"Nothing": {EXCLUDING: None}, CANCEL: {}}
        yield Doubt(
            about=EXCLUDING,
            text=f"What{more} should I leave out? Tap one, or type the names.",
            options=options,
        )
    typed = {word.value for word in of_kind(call.used, "service", "environment")}
    if not request.several and (both := typed & set(call.spares)):  # it is asked for, and ruled out too
        call.spares = [name for name in call.spares if name not in both]
        yield confirmation()


def unread_exception(request: Request) -> str | None:
    """A read costs nothing to repeat, so it is answered, and says what it could not leave out."""
    message = request.message
    if word := next(
        (each for each in request.marked(markers.EXCEPTS) if each not in request.call.used), None
    ):
        phrase = message.text[word.start : message.clauses[word.clause][-1].end][:80]
        return f'This takes no account of "{phrase}".'
    return "I left out only the names that I know." if message.spares_unknown else None


def _is_wanted(word: Word, request: Request) -> bool:
    """It is named as the reason for the change, or to stress that it is included."""
    message = request.message
    objects = keys_of(message.words) & _OBJECTIONS or message.excluded(word)
    return bool(message.marked(markers.WANTED, message.clauses[word.clause])) and not objects


def _mistypes(request: Request, reach: slots.Covered) -> bool:
    alike = (request.message.names.resembling(word, "service") for word in of_kind(request.rest, "word"))
    return any(name in reach.parts for names in alike for name in names)
