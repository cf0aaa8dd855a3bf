"""Which fix a verb and its object stand for. Their verbs are common ones, so the object must be plain."""

from collections.abc import Sequence

from bot.actions import slots
from bot.language import fix_values
from bot.language import vocabulary as v
from bot.language.message import Message, keys_of, of_kind
from bot.language.words import Word

VERBS = frozenset().union(*v.FIX_VERBS.values())
_RESOURCES = v.RESOURCES["memory"] | v.RESOURCES["cpu"]
_ANYWHERE = (
    v.FILLERS | v.ARTICLES | v.PRONOUNS | v.PREPOSITIONS | v.LATER | v.words("service me us all the next")
)
# What may stand in the object of each, beside its values.
WORDS = {
    "resize": _RESOURCES | v.words("limit limits request requests"),
    "set": v.words("flag feature setting var variable env value config key toggle switch"),
    "run": v.JOBS | v.words("off last nights todays yesterdays tonights failed once nightly one more time"),
    "suspend": v.JOBS | v.words("running nightly back"),
    "silence": v.ALERTS | v.words("about up firing"),
}


def meaning(verb: str, tail: Sequence[Word], message: Message) -> str | None:
    """`tail` is the verb's object."""
    keys, general = keys_of(tail), verb in v.LIGHT_VERBS | v.VERBS["scale"]
    counted = of_kind(tail, "number", "step", "revision")
    if general and (
        of_kind(tail, "memory", "cpu") or (keys & _RESOURCES and not (counted or keys & v.OF_USAGE))
    ):
        return None if keys & v.FINITE or keys & (v.REPLICAS - {"container", "pod", "pods"}) else "resize"
    named = _has(fix_values.setting_names, tail, message)
    if verb in v.FIX_VERBS["silence"] or (verb == "stop" and keys & v.ALERTS):
        return "silence"
    if verb in v.FIX_VERBS["restart"] | {"kill", "kick", "replace"} and _has(fix_values.pods, tail, message):
        return "restart"
    runs = verb in v.FIX_VERBS["run"] | {"run"} or (verb in ("kick", "start", "launch") and keys & v.JOBS)
    if runs and not counted and _is_plain("run", [word for word in tail if word not in named]):
        return "run"
    if named and (general or verb in v.FIX_VERBS["set"]) and not of_kind(tail[:2], "revision"):
        return None if keys & {"back"} and not keys & {"to", "on", "off"} else "set"
    vague = verb in ("stop", "disable", "enable")
    if verb in v.FIX_VERBS["suspend"] and (keys & v.JOBS or not vague) and _is_plain("suspend", tail):
        return "suspend"
    return "set" if verb in v.FIX_VERBS["set"] | {"turn", "flip"} and keys & {"flag"} else None


def verbless(words: Sequence[Word], message: Message) -> str | None:
    """ "Cart needs more memory", "cart memory to 1Gi" and "cart RATE=100"."""
    keys, named = keys_of(words), _has(fix_values.parameters, words, message)
    wanted = keys & v.WANTING
    sized = (of_kind(words, "memory", "cpu") and (wanted or keys & {"to", "->", "="})) or (
        keys & _RESOURCES and "more" in keys
    )
    rest = [word for word in words if word not in named and word.key not in v.WANTING | v.PEOPLE | {"more"}]
    if sized and _is_plain("resize", rest):
        return "resize"
    return "set" if named and _is_plain("set", rest) and of_kind(words, "service") else None


def _has(find: fix_values.Finder, among: Sequence[Word], message: Message) -> list[Word]:
    return [word for _, word in find(slots.Slot(), message) if word in among]


def _is_plain(action: str, words: Sequence[Word]) -> bool:
    """A strange word may be a service that is mistyped, and is asked about."""
    others = [word for word in of_kind(words, "word") if word.key not in _ANYWHERE | WORDS[action]]
    return not others or (len(others) == 1 and others[0].strange and not of_kind(words, "service"))
