"""Which reads an English message asks for, and the text that it wants found in the logs."""

from collections.abc import Callable, Sequence

from bot.actions.base import Actions
from bot.language import vocabulary as v
from bot.language.meaning import Context
from bot.language.message import Message, keys_of, of_kind
from bot.language.reader.orders import Order
from bot.language.words import Word

Classify = Callable[[Sequence[Word]], str | None]  # the action that some words are most like
_CHANGED = v.RELEASES | v.words(
    "deployed released shipped scaled restarted rolled rollback reverted pushed went"
)
_RUNNING = v.words("version versions runs running deployed live")
_BEFORE = v.EARLIER | v.words("has have had past last recent list did ran")
_NOT_TEXT = v.ARTICLES | v.PREPOSITIONS | v.FILLERS | v.PRONOUNS | v.ANY_READ | v.FILTER_MARKS | v.REPLICAS
_NOT_TEXT |= v.words("last past since lines line word text -i")
_ASKING = v.AUXILIARIES | v.WH | v.SHOW | v.words("any anything grep tail ping describe")
_ABOUT_LOGS = v.LOG_TOPICS | v.words("say saying print message line spitting stack find look mention")


def reads_in(
    message: Message, context: Context, actions: Actions, classify: Classify, taken: list[Word]
) -> list[Order]:
    found = []
    for clause in (clause for clause in message.clauses if clause[0] not in taken):
        name, opens = _named(clause, message, actions), _opening(clause)
        if not taken and name and _wanted(clause, message):
            found.append(Order(name, clause))
        # Beside a change, a read must be asked for, and not just be its reason.
        elif taken and opens in v.SHOW - {"get"} | {"is", "are", "how", "hows", name}:
            found += [Order(name or "status", clause)] if name or of_kind(clause, "service") else []
    joined = any(message.openers[order.words[0].clause] in ("and", "then", "also") for order in found[1:])
    if taken or (joined and len({order.action for order in found}) > 1):
        return found
    guess = classify(message.words)
    names = [order.action for order in found]
    name = (guess if guess in names else names[0]) if names else _implied(guess, message, context, actions)
    return [Order(name, message.words, sure=False)] if name in actions and name else []


def _opening(clause: Sequence[Word]) -> str:
    first = next((word for word in clause if word.key not in v.FILLERS), None)
    return first.key if first and first.kind == "word" else ""


def _named(clause: Sequence[Word], message: Message, actions: Actions) -> str | None:
    keys = keys_of(
        w
        for w in clause
        if not (w.key[:3] == "log" and message.after(w) in ("in", "out")) or of_kind(clause, "service")
    )
    where = keys & {"where", "across", "everywhere", "each", "differ", "compare", "drift"}
    if where and keys & _RUNNING and "versions" in actions:
        return "versions"
    if "versions" in keys and keys & (_BEFORE | v.READS["history"]):
        return "history"
    for name, action in actions.items():
        if not action.changes and name != "status" and keys & v.READS.get(name, {name}):
            return name
    if of_kind(clause, "quote") and keys & (v.SHOW | v.FILTER_MARKS | {"any"}):
        return "logs"
    if keys & (v.CHANGE_NOUNS | {"changed", "touched", "happened"}) or (
        keys & {"who", "whos", "when"} and keys & _CHANGED
    ):
        return "history"
    if "diagnose" in actions and _asks_why(clause, keys):
        return "diagnose"
    return "status" if keys & v.READS["status"] else None


def _asks_why(clause: Sequence[Word], keys: set[str]) -> bool:
    if "why" in keys:
        about = of_kind(clause, "service") or keys & (v.PRONOUNS | v.REPLICAS) or len(clause) == 1
        return not keys & v.PEOPLE and bool(about)
    what = keys & {"what", "whats", "wtf", "root"} and keys & v.words("wrong causing cause broke killing")
    return bool(what or (_opening(clause) in ("investigate", "debug") and of_kind(clause, "service")))


def _wanted(clause: Sequence[Word], message: Message) -> bool:
    """A question, a request to show something, or a bare phrase such as "auth logs"."""
    keys = [word.key for word in clause if word.key not in v.FILLERS]
    if not keys or keys[0] in v.NEGATIONS:
        return False
    asks = keys[0] in _ASKING or clause[0].clause in message.asks or set(keys[:3]) & v.WANTING
    return bool(asks or keys[0] in v.ANY_READ or not set(keys) & v.FINITE)


def _implied(guess: str | None, message: Message, context: Context, actions: Actions) -> str | None:
    """By the embedded model. Whatever else is asked about a service, its status is the safe answer."""
    keys, named = keys_of(message.words), of_kind(message.words, "service")
    question = message.asks or any(_opening(clause) in _ASKING for clause in message.clauses)
    if keys & v.UNSUPPORTED or _opening(message.clauses[0]) in v.NEGATIONS:
        return None
    if guess and not actions[guess].changes:
        about_logs = any(key.removesuffix("s") in _ABOUT_LOGS for key in keys)
        fits = guess != "diagnose" and (guess != "logs" or about_logs)
        wanted = question or (named and any(_wanted(clause, message) for clause in message.clauses))
        return (guess if fits else "status") if wanted else None
    if guess and named and message.words[0].strange and not question and not keys & (v.FINITE | v.NEGATIONS):
        return guess  # a verb that we lack; it is asked about
    personal = keys & (v.WH - {"how", "hows", "where"} | {"you"})
    about_it = named or (not personal and (context.service or keys & v.EVERYTHING))
    return "status" if question and about_it and not keys & v.words("should would shall safe") else None


def text_to_find(message: Message) -> str | None:
    if quotes := [
        w for w in message.words if w.quoted and w.kind not in ("service", "environment", "duration")
    ]:
        return quotes[0].text
    for mark in (word for word in of_kind(message.words, "word") if word.key in v.FILTER_MARKS | {"by"}):
        run: list[Word] = []
        for word in message.tail(mark):
            if word.kind not in ("service", "environment", "duration", "time") and word.key not in _NOT_TEXT:
                run.append(word)
            elif run or word.kind != "word" or word.key in ("in", "last", "past", "since"):
                break
        a_service = mark.key == "for" and not of_kind(message.words, "service") and run and run[0].strange
        if 0 < len(run) < 5 and not a_service:
            return message.text[run[0].start : run[-1].end]
    topics = [word for word in message.words if word.key.removesuffix("s") in v.LOG_TOPICS]
    return topics[0].text[: len(topics[0].key.removesuffix("s"))] if topics else None
