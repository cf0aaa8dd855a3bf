"""Finds plain orders in English. What is not recognised word for word is asked about, or left alone."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from bot.actions.base import Actions
from bot.actions.slots.revisions import FLOATING
from bot.language import markers
from bot.language import vocabulary as v
from bot.language.message import Message, keys_of, of_kind, past, states
from bot.language.reader import fixes
from bot.language.spelling import FORMS
from bot.language.words import Word, leading

_STRONG = {verb: action for action, verbs in v.VERBS.items() for verb in verbs}
# All that may stand before the verb of an order, once names and fillers are gone.
_FRAME = re.compile(
    r"((can|could|would|will) (you|u|ya) (possibly |be able |mind )?"
    r"|(can|could) (we|someone|somebody|anyone|i) |any chance you (can|could) |lets |let us |time "
    r"|(i think )?we should |should (be|have) |could use |mind |(were )?ready |requesting |proceed "
    r"|(i think )?((we|i|you|id|wed) )?(would |only )?(need|needs|want|like|have to|gotta|must) (you )?"
    r")?((to|be|get|have|do|go|with|try|start|give|kick off|force|rollout) )*"
)
_SMALL = (
    v.FILLERS
    | v.ARTICLES
    | v.PRONOUNS
    | v.REPLICAS
    | v.MANNERS
    | v.words("of in on for me us service all together")
)
_PLAIN = (
    _SMALL | v.PREPOSITIONS | v.REVISION_LABELS | v.MORE | v.FEWER | v.EARLIER | FLOATING | v.EVERYTHING
    | v.ENVIRONMENT_NOUNS | v.LATER | v.RELEASES | frozenset(FORMS) | frozenset(v.FACTORS) | v.PLAIN
)  # fmt: skip
_ASIDES = v.STATES | v.words("since due as so")
_BINDING = v.ARTICLES | v.PREPOSITIONS | v.PEOPLE | v.AUXILIARIES | v.NEGATIONS | v.WH | v.HABITS
_BINDING |= v.words("last latest they he she ill well or made let")
_RESULTS = v.words("done complete completed finished failed succeeded success successful worked")
_NARROWING = v.words("only except max most least slowly mean meant")
_OTHER_OBJECTS = {
    "restart": v.RELEASES - {"deployment"} | {"canary", "worker"},
    "rollback": v.words("scale scaling restart worker replicas"),
    "deploy": v.words("worker"),
}


@dataclass
class Order:
    action: str
    words: list[Word]  # its clause, with the fragments around it
    named: bool = True  # the verb names the action; otherwise the embedded model must agree
    sure: bool = True
    verb: Word | None = None
    odd: tuple[Word, ...] = ()  # words that have no place in it


def fragment(clause: Sequence[Word]) -> bool:
    """Only values, as in "to prod:" or ", 5 pods"."""
    glue = (
        _SMALL | v.PREPOSITIONS | v.REVISION_LABELS | v.LATER | v.MORE | v.CORRECTIONS | v.ENVIRONMENT_NOUNS
    )
    glue |= v.RESOURCES["memory"] | v.RESOURCES["cpu"] if of_kind(clause, "memory", "cpu") else set()
    return keys_of(clause) <= glue | v.words("like say not only or i canary last past since both")


def orders_in(message: Message, actions: Actions) -> list[Order]:
    found = []
    for at, clause in enumerate(message.clauses):
        order = _in_clause(clause, _around(at, message), message, actions)
        if order and order.action in actions and _surroundings(order, at, message):
            found.append(order)
    kept = [order for order in found if order.verb]
    for order in found:  # one with no verb counts beside another only with a service of its own
        taken = [word for other in kept for word in other.words]
        if not kept or (of_kind(order.words, "service") and not set(order.words) & set(taken)):
            kept.append(order)
    return kept


def denied(action: str, message: Message) -> bool:
    """Whether the action's own verb is there only to be negated or told of."""
    own = v.VERBS.get(action) or v.FIX_VERBS.get(action, frozenset()) | {action}
    verbs = [word for word in message.words if _verb(word, message) in own]
    return bool(verbs) and all(_refused(word, message) for word in verbs)


def _refused(verb: Word, message: Message) -> bool:
    lead = [word.key for word in message.lead(verb) if word.key not in v.FILLERS]
    negated = set(lead[-3:]) & v.words("dont not never nobody no shouldnt wont avoid without")
    return bool(
        (negated and not states(message.lead(verb)[:-3])) or (past(verb) and set(lead[-1:]) & {"i", "we"})
    )


def _verb(word: Word, message: Message) -> str:
    verb = FORMS.get(word.key, (word.key,))[0] if word.kind == "word" else ""
    soon = keys_of(message.tail(word)[:5])
    if verb == "roll" and soon & {"back", "out", "forward"}:
        return "rollback" if "back" in soon else "rollout"
    if verb == "rollout" and message.after(word) in ("restart", "undo"):  # as kubectl has it
        return ""
    return "backout" if verb == "back" and "out" in soon else verb


def _around(at: int, message: Message) -> list[Word]:
    clauses, first, last = message.clauses, at, at + 1
    while first and fragment(clauses[first - 1]) and not (first > 1 and message.openers[first - 1] == "and"):
        if of_kind(clauses[first - 1], "service") and of_kind(clauses[at], "service"):
            break
        first -= 1
    while (
        last < len(clauses)
        and fragment(clauses[last])
        and message.openers[last] not in v.CONDITIONS | {"before"}
    ):
        last += 1
    return [word for clause in clauses[first:last] for word in clause]


def _in_clause(clause: list[Word], words: list[Word], message: Message, actions: Actions) -> Order | None:
    verbs = [(word, _verb(word, message)) for word in clause]
    own = {name: name for name, action in actions.items() if action.changes and name not in fixes.WORDS}
    named = [(word, verb) for word, verb in verbs if verb in _STRONG or verb in own]
    light = [(word, verb) for word, verb in verbs if verb in v.LIGHT_VERBS]
    for word, verb in (*named, *light, *(pair for pair in verbs if pair[1] in fixes.VERBS)):
        action, asked = own.get(verb) or _STRONG.get(verb), _asked(word, message)
        tail = _object(message.tail(word))
        added = verb in own and verb not in _STRONG  # a plug-in keeps its name, whatever else the verb means
        if fix := None if added else fixes.meaning(verb, tail, message):
            action, tail = fix, [each for each in tail if each.key not in fixes.WORDS.get(fix, ())]
        meant = fix or (None if verb in fixes.VERBS and not added else _meaning(action, verb, words, message))
        if asked is None or not meant:
            continue
        if _tells(tail, message):
            continue
        keywords = (
            {each for slot in actions[meant].slots for each in slot.keywords} if meant in actions else set()
        )
        odd = [each for each in tail if _odd(each, meant, message) and each.key not in keywords]
        odd += [
            each for each in message.lead(word) if each.strange and not of_kind(message.words, "service")
        ][:1]
        bare = [each.kind for each in tail] == ["number"] and not action and verb not in v.STEPS  # "take 5"
        asked = asked and not bare
        return Order(meant, words, named=bool(action), sure=asked, verb=word, odd=tuple(odd))
    for word, _ in (*named, *light):
        if word.key not in v.words("release canary running use back") or message.before(word) == "to":
            return None
    if (fix := fixes.verbless(words, message)) and clause[0].clause not in message.asks:
        wanted = keys_of(message.words) & (v.PLEAS | v.WANTING)
        return Order(fix, words, sure=bool(wanted) or len(words) == len(message.words))
    return _verbless(clause, words, message)


def _framed(lead: Sequence[Word], message: Message) -> str | None:
    keys = [w.key for w in lead if w.kind == "word" and w.key not in _SMALL and not _introduces(w, message)]
    return said if _FRAME.fullmatch(said := "".join(f"{key} " for key in keys)) else None


def _introduces(word: Word, message: Message) -> bool:
    following = message.tail(word)
    return word.key in v.PREPOSITIONS and bool(following) and following[0].kind != "word"


def _asked(verb: Word, message: Message) -> bool | None:
    """True for an order, False for what may be one, and None for a mention."""
    lead, form = message.lead(verb), FORMS.get(verb.key, ("", "base"))[1]
    known = [word for word in lead if not word.strange or of_kind(message.words, "service")]
    frame, pleads = _framed(known, message), keys_of(message.words) & v.PLEAS
    if frame is None:
        if form == "base" and (keys_of(lead) & v.HEDGES or leading([w.key for w in lead], v.SUGGESTIONS)):
            return None if keys_of(lead[2:]) & v.NEGATIONS else False
        return _runs_on(verb, lead, message) if form == "base" else None
    wants = re.search(r"need|want|like|get|have|requesting", frame)
    if form == "plural" or (form == "past" and not wants):
        return None
    if form == "gerund" and not re.search(r"mind|try|need|start", frame):
        return None
    if message.before(verb, v.MANNERS | v.FILLERS) in v.ARTICLES and not (frame or pleads):
        return None
    if verb.key in ("set", "put", "cut") and keys_of(message.tail(verb)) & v.PAST_TIMES:
        return None
    return verb.clause not in message.asks or bool(
        pleads or re.match(r"can|could|would|will|any|mind", frame)
    )


def _runs_on(verb: Word, lead: Sequence[Word], message: Message) -> bool | None:
    """An order after a statement, with no comma between: "auth is stuck restart it"."""
    keys = [word.key for word in lead if word.key not in v.FILLERS]
    troubled = states(lead) or any(key.endswith("ing") or key in ("down", "broken", "stuck") for key in keys)
    if not troubled or keys[0] in v.NEGATIONS | v.WH | v.AUXILIARIES or set(keys) & (v.REPORTING | v.HEDGES):
        return None
    tail = message.tail(verb)
    aimed = bool(tail) and (
        tail[0].kind == "service" or tail[0].key in v.PLEAS | {"it", "them", "back", "now"}
    )
    return True if aimed and keys[-1] not in _BINDING and verb.key not in v.LIGHT_VERBS - {"roll"} else None


def _object(tail: list[Word]) -> list[Word]:
    """Up to a purpose or an aside: "to clear the cache", "for the sale", "it's stuck"."""
    for at, (word, after) in enumerate(pairwise(tail)):
        occasion = word.key in ("for", "ahead") and (
            after.key in v.ARTICLES | {"of"} or after.key.endswith("ing")
        )
        purpose = word.key == "to" and after.key in v.PURPOSES
        aside = at and word.key in _ASIDES and after.key not in v.REPLICAS | v.EARLIER | {"a", "many", "last"}
        if purpose or aside or (occasion and not of_kind(tail[at + 1 : at + 3], "service")):
            return tail[:at]
    return tail


def _tells(tail: Sequence[Word], message: Message) -> bool:
    """The verb is a noun: "rollback of checkout failed", "deploy freeze"."""
    for word in tail:
        if word.key in v.words("it them whatever what whats how way thing one version we"):
            return False
        describes = message.before(word) in v.ARTICLES or of_kind(message.tail(word)[:1], "service")
        told = word.key in v.FINITE | v.OUTCOMES | v.TOPICS - {"count", "time"} or past(word)
        if word.kind == "word" and told and not describes and word.key not in v.EARLIER | {"needed"}:
            return True
    return False


def _odd(word: Word, action: str, message: Message) -> bool:
    if word.kind != "word":
        size = word.kind in ("memory", "cpu") and message.before(word) != "from"
        return size or (word.kind == "quote" and " " in word.text)
    if word.key in _OTHER_OBJECTS.get(action, ()):
        return True
    following = message.tail(word)
    if word.key in _PLAIN or past(word) or (word.key == "not" and any(map(message.excluded, following))):
        return False
    if word.key == "or":  # between two values, which are asked about
        return not following or following[0].kind == "word"
    # An unknown word may describe a known one: "the tax change", "the slow pods".
    heads = v.RELEASES if action == "rollback" else v.REPLICAS if action == "restart" else ()
    return not (following and following[0].key in heads and word.key not in v.NEGATIONS)


def _meaning(action: str | None, verb: str, words: Sequence[Word], message: Message) -> str | None:
    """The action that the verb and the values stand for together."""
    keys = keys_of(words)
    revision = bool(of_kind(words, "revision")) or bool(
        of_kind(message.words, "revision") and of_kind(words, "environment") and keys & {"it", "that"}
    )
    counted = bool(
        of_kind(words, "number", "step", "factor", "percent") or message.marked(markers.FACTORS[2], words)
    )
    counted = counted or bool(keys & v.FACTORS.keys()) or bool(keys & v.ONE_POD and keys & (v.UP | v.STEPS))
    if action:
        if (verb == "canary" and not revision) or keys & {"check", "checking"}:
            return None
        to_a_count = (
            any(message.before(word) == "to" for word in of_kind(words, "number")) or action == "deploy"
        )
        if action in ("deploy", "rollback") and counted and to_a_count and keys & v.REPLICAS and not revision:
            return "deploy" if "canary" in keys else "scale"
        return (
            "rollback"
            if action == "deploy" and not revision and keys & {"previous", "old", "prior"}
            else action
        )
    if keys & v.ANY_READ or (keys & {"look", "me"} and not keys & v.REPLICAS):
        return None
    if revision:
        return "rollback" if "back" in keys or verb in ("return", "reset") else "deploy"
    if counted:
        return "scale"
    retreats = "back" in keys and "up" not in keys and (verb != "back" or keys & v.EARLIER)
    if retreats or (keys & v.EARLIER and keys & v.RELEASES) or (verb in v.REMOVES and keys & v.RELEASES):
        return "rollback"
    kicks = verb in ("kick", "reload", "relaunch") and not keys & {"off", "out"}
    if kicks or keys >= {"turn", "off", "and"}:
        return "restart"
    if keys & v.REPLICAS and (verb in v.UP | v.STEPS | {"give"} or keys & (v.MORE | v.FEWER)):
        return "scale"
    ships = verb in ("push", "update") and of_kind(words, "service")
    return (
        "deploy" if ships or keys & FLOATING or (keys & {"new"} and of_kind(words, "environment")) else None
    )


def _verbless(clause: list[Word], words: list[Word], message: Message) -> Order | None:
    """A request by its shape alone: "to prod: auth v2", "I want 5 search pods"."""
    ends = (at for at, word in enumerate(clause, 1) if word.kind == "word" and word.key not in _SMALL)
    start = max((at for at in ends if _framed(clause[:at], message)), default=0)
    keys, wanted = keys_of(words), start > 0
    rest = _object([word for word in words if word not in clause[:start]])
    unknown = tuple(word for word in rest if word.kind == "word" and word.key not in _PLAIN)
    if (
        states(rest)
        or keys & (v.NEGATIONS | v.WH) - {"not"}
        or [word.key for word in message.words] == ["+1"]
    ):
        return None
    if (
        (clause[0].clause in message.asks and not wanted)
        or len(unknown) > 1
        or any(not w.strange for w in unknown)
    ):
        return None
    pleads = bool(keys_of(message.words) & v.PLEAS)
    aimed = (
        wanted
        or pleads
        or bool(keys & (v.MORE | v.FEWER | {"to", "into", "->", "="}) or of_kind(words, "step"))
    )
    action = _meaning(None, "back" if "back" in keys else "", words, message)
    sized = aimed or keys & (v.REPLICAS | {"actually"}) or of_kind(words, "factor")
    if not action or not (sized if action == "scale" else aimed or of_kind(words, "environment")):
        return None
    alone = len(words) == len(message.words)
    sure = (wanted or pleads or alone) and (aimed or (action == "scale" and not keys & {"at", "from"}))
    return Order(action, words, named=False, sure=bool(sure), odd=unknown)


def _surroundings(order: Order, at: int, message: Message) -> bool:
    """Lowers `sure` where the rest of the message casts doubt. False where it takes the order back."""
    if message.openers[at] in v.words("before while although though otherwise"):
        return False
    for other, clause in enumerate(message.clauses):
        keys = [word.key for word in clause if word.key not in v.FILLERS]
        taken_back = leading(keys, v.RETRACTIONS) if other > at else 0
        if other > at and keys and (set(keys) <= _RESULTS or taken_back == len(keys)):
            return False
        if taken_back and (keys[0] not in ("no", "not", "dont", "do") or set(keys) & (v.LATER | {"yet"})):
            order.sure = False
        if other > at and clause[0] not in order.words and not states(clause) and set(keys) & _NARROWING:
            order.sure = False
        beside = other == at - 1 and bool(keys)
        cites = beside and (
            set(keys) & (v.REPORTING | v.TOPICS | _RESULTS) or keys[-1] in ("is", "was", "up")
        )
        cites = cites or (beside and len(clause) == 1 and clause[0].strange)  # "alice: restart auth"
        # The subject or the negation of the clause before carries over: "I'll check and restart it".
        carried = beside and message.openers[at] in ("and", "then") and not _framed(clause[:2], message)
        carried = carried and keys[0] in v.PEOPLE | v.NEGATIONS | v.WH | v.AUXILIARIES | {"ill", "im", "they"}
        floated = set(keys) & v.words("resort worst thoughts objections wdyt maybe") or {
            "not",
            "sure",
        } <= set(keys)
        if (
            (cites and message.openers[at] == ":")
            or carried
            or floated
            or (beside and keys[-1] in v.REPORTING | {"dont"})
        ):
            order.sure = False
    if keys_of(message.words) & (v.BYPASSES | v.NEWS) or not (message.english or len(message.clauses) == 1):
        order.sure = False
    return True
