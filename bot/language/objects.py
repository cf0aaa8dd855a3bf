"""Whether a verb acts on a whole service, or on something else that is named beside one."""

from collections.abc import Sequence

from bot.actions.slots.revisions import FLOATING
from bot.language import vocabulary as v
from bot.language.clauses import Message, of_kind, past, states
from bot.language.spelling import FORMS
from bot.language.words import Word

_PURPOSES = v.words("""
    clear pick handle cope save fix flush free see get make stop drain absorb deal test reload help keep meet
    cover match catch cut reduce apply verify check unblock recover prepare
""")
# All that may stand between a verb and its last argument without changing what it acts on.
PLAIN = (
    v.FILLERS | v.ARTICLES | v.PRONOUNS | v.PREPOSITIONS | v.REPLICAS | v.REVISION_LABELS | v.MANNERS
    | v.MORE | v.FEWER | v.EARLIER | FLOATING | v.ENVIRONMENT_NOUNS | v.EVERYTHING | v.OTHERS | v.LATER
    | frozenset(FORMS) | frozenset(v.FACTORS) | v.CHANGE_NOUNS | v.WH | v.AUXILIARIES | v.CORRECTIONS
    | v.words("""
        up down out off away forward ahead me us we i service svc app application deployment workload code
        statefulset api backend last recent most current known bad broken faulty buggy failing failed stuck
        hung fix hotfix patch edit config configuration mess stuff number size total whole entire way live
        straight directly exactly only about around like least as many much bit little few couple lot and or
        not be running whatever same todays yesterdays mornings candidate state canaries normal how times
    """)
)  # fmt: skip
_HEADS = v.REPLICAS | v.CHANGE_NOUNS | v.words("change release deploy fix")
# An action on another action: "restart the rollout", "undo the scale-up".
_NOT_OBJECTS = {
    "restart": v.words("deploy rollout release build rollback canary"),
    "rollback": v.words("scale scaling scaleup scaledown restart replicas replica count"),
    "scale": v.words("canary rollout"),
    "deploy": v.words("config configuration"),
}


def object_words(verb: Word, own: Sequence[Word]) -> list[Word]:
    return before_purpose(list(own[own.index(verb) + 1 :]))


def before_purpose(tail: list[Word]) -> list[Word]:
    """Up to "to clear the cache" or "for the sale"."""
    for at, word in enumerate(tail[:-1]):
        after = tail[at + 1]
        occasion = word.key in ("for", "ahead", "during") and after.key in v.ARTICLES | {"of"}
        if occasion and any(w.kind == "service" for w in tail[at + 2 : at + 3]):
            continue
        if occasion or (word.key == "to" and after.key in _PURPOSES):
            return tail[:at]
    return tail


def plain(words: Sequence[Word]) -> bool:
    return all(word.kind != "word" or word.key in PLAIN for word in words)


def foreign(verb: Word, own: Sequence[Word], message: Message, keywords: set[str]) -> str | None:
    """The thing that is known not to be a service, nor to introduce one of the action's arguments."""
    for word in object_words(verb, own):
        place = word.key == "cluster" and message.before(word) not in v.ARTICLES
        if (
            word.kind == "word"
            and word.key in v.FOREIGN - keywords
            and not place
            and message.after(word) not in v.FINITE
        ):
            return word.text
    lead = own[: own.index(verb)]
    if states(lead):
        return None
    return next((word.text for word in lead if word.kind == "word" and word.key in v.FOREIGN), None)


def doubtful(action: str, verb: Word, own: Sequence[Word], message: Message) -> bool:
    """Whether some noun competes with the service: "bump lodash to 4.17 in checkout"."""
    words = object_words(verb, own)
    for word in words:
        if word.kind == "word" and word.key in _NOT_OBJECTS.get(action, ()):
            return True
    values = [word for word in words if word.kind != "word"]
    if of_kind(own, "service") or values:
        last = words.index(values[-1]) if values else -1
        unit = bool(values) and values[-1].kind == "number"
        core = words[: last + 1 + unit]
    else:
        core = words[: next((at for at, word in enumerate(words) if word.key in v.PREPOSITIONS), len(words))]
    for word in core:
        if word.kind != "word" or word.key in PLAIN or past(word) or word.key.endswith("ly"):
            continue
        following = message.following(word)
        head = following[0] if following else None
        # An unknown word may describe a known one: "the tax change", "the slow pods".
        describes = head is not None and action != "scale" and (
            head.kind == "service" or head.key in _HEADS
        )  # fmt: skip
        # Strange words where the service or environment belongs get a better question of their own.
        asked_elsewhere = word.strange and (
            not of_kind(own, "service") or message.before(word) in ("in", "on")
        )
        labelled = message.before(word) in v.REVISION_LABELS or (
            word.strange and any(map(str.isdigit, word.key))
        )
        if not (describes or asked_elsewhere or (labelled and action != "scale")):
            return True
    return False
