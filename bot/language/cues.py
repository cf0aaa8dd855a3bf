"""Finds the changes that a message's own words ask for, whatever a model makes of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from bot.actions.base import Actions
from bot.actions.slots.revisions import FLOATING
from bot.language import objects
from bot.language import vocabulary as v
from bot.language.clauses import Clause, Message, keys_of, of_kind, states
from bot.language.mood import Mood, mood_of, surroundings
from bot.language.spelling import FORMS, Form
from bot.language.words import Word

_STRONG = {verb: action for action, verbs in v.VERBS.items() for verb in verbs}
_RETREATS = v.words("roll step go put take switch move flip fall wind set send change swap")
_DELIVERS = v.words("""
    roll push put set bump take bring get move make update switch flip send go run spin throw launch land
    publish pin change use apply start point swap deliver drop replace stick chuck toss slap
""")
_NOT_SIZING = v.words("push send launch land publish pin apply point swap refresh reload kick pull kill")
_ASIDES = v.words("its theyre thats theres im as due since so")
_WISHING = v.words("would could do have")
_NOT_VERBS = v.UP | v.words("running use canary release")  # in "the new release", "I want it running"
_AIMS = v.MORE | v.FEWER | v.words("to into onto -> =")
_IN_A_SHAPE = objects.PLAIN | v.WANTING | v.PEOPLE | v.words("lets try say")
_NOT_IN_A_SHAPE = (
    v.NEGATIONS | v.WH | v.HEDGES | v.PAST_TIMES | v.UNSUPPORTED | v.FOREIGN | v.SHOW | v.REPORTING - {"say"}
    | v.OUTCOMES - {"ok"} | v.ANY_READ
)  # fmt: skip


@dataclass(eq=False)
class Cue:
    action: str
    mood: Mood
    clause: Clause
    verb: Word | None = None
    words: list[Word] = field(default_factory=list)  # its own, where its arguments are looked for first
    shared: list[Word] = field(default_factory=list)  # those of its neighbours in a list
    foreign: str | None = None  # what it would act on instead of a service


def changes_in(message: Message) -> list[Cue]:
    """In the order written, mentions included."""
    cues = [cue for clause in message.clauses for cue in _in_clause(clause, message)]
    if not any(cue.mood for cue in cues) and (shape := _verbless(message, cues)):
        return [shape]
    return [each for cue in cues for each in (_listed(cue, cues, message) if cue.mood else [cue])]


def _in_clause(clause: Clause, message: Message) -> list[Cue]:
    named: list[Cue] = []
    implied: list[Cue] = []
    for at, word in enumerate(clause.words):
        verb, form = _verb(word, message.actions)
        if not verb or (verb == "back" and any(w.key in FORMS for w in clause.words[:at] if w.key != "go")):
            continue
        own = clause.words[:at] + _until_aside(clause.words[at:])
        nearby = own + _fragments_after(clause, message)
        # "v2 is ready, push it to staging"
        referred = bool(of_kind(message.words, "revision") and of_kind(own, "environment")) and (
            message.after(word) in v.PRONOUNS and not _counted(nearby)
        )
        action, explicit = _meaning(verb, message.following(word), nearby, referred, message.actions)
        if action is None or action not in message.actions:
            continue
        mood = mood_of(word, form, message)
        if objects.doubtful(action, word, own, message):
            mood = min(mood, Mood.UNSURE)
        elif not explicit and not objects.plain(objects.object_words(word, own)):
            # A light verb with no value to go on has many other uses: "put it back in the backlog".
            valued = _counted(nearby) or of_kind(nearby, "revision") or keys_of(own) & v.EARLIER
            mood = min(mood, Mood.LIKELY if valued else Mood.UNSURE)
        keywords = {keyword for slot in message.actions[action].slots for keyword in slot.keywords}
        foreign = objects.foreign(word, own, message, keywords)
        cue = Cue(action, mood, clause, word, own, foreign=foreign)
        (named if explicit else implied).append(cue)
    chosen = next((cue for cue in (*named, *implied) if cue.mood), None)
    if chosen is None:
        return named + implied
    tail = message.following(chosen.verb) if chosen.verb else []
    alternative = any(w.key == "or" and message.after(w, v.FILLERS) in FORMS for w in tail)
    if alternative or any(_negates(w, message) for w in tail if w in chosen.words):
        chosen.mood = min(chosen.mood, Mood.UNSURE)
    return [chosen]


def _negates(word: Word, message: Message) -> bool:
    """A negation after the verb that does more than rule out one value."""
    following = [w for w in message.following(word) if w.key not in v.PREPOSITIONS | v.ARTICLES]
    rules_out = word.key == "not" and bool(following) and following[0].kind != "word"
    return word.key in v.words("not never dont no nothing none nvm jk") and not rules_out


def _verb(word: Word, actions: Actions) -> tuple[str, Form]:
    if word.kind != "word":
        return "", "base"
    if word.key in FORMS:
        return FORMS[word.key]
    return (word.key if word.key in actions and actions[word.key].changes else ""), "base"


def _meaning(
    verb: str, tail: Sequence[Word], nearby: Sequence[Word], referred: bool, actions: Actions
) -> tuple[str | None, bool]:
    """The action that a verb stands for here, and whether the words name it or only imply it."""
    after = [word.key for word in tail]
    keys, soon = keys_of(nearby), set(after[:5])
    revision = bool(of_kind(nearby, "revision")) or referred
    counted = _counted(nearby)
    if verb == "roll" and "back" in soon:
        verb = "rollback"
    elif verb == "roll" and soon & {"out", "forward"}:
        verb = "rollout"
    elif verb == "back" and "out" in soon:
        verb = "backout"
    if action := (verb in actions and verb) or _STRONG.get(verb):
        if after[:1] in (["check"], ["restart"], ["undo"]) or (verb == "canary" and not revision):
            return None, True
        if action in ("deploy", "rollback") and counted and keys & v.REPLICAS and not revision:
            return ("deploy" if "canary" in keys else "scale"), True
        if action == "deploy" and not revision and keys & (v.EARLIER - {"stable", "good", "was"}):
            return "rollback", True
        return action, True
    if keys & v.ANY_READ or after[:1] in (["on"], ["about"]):
        return None, False
    if revision and verb in _DELIVERS | {"return", "back", "reset", "fall", "wind"}:
        if after[:1] == ["me"] or keys & {"down", "off"} or (verb == "drop" and "from" in keys):
            return None, False
        retreats = "back" in keys or verb in ("return", "reset")
        return ("rollback" if retreats else "deploy"), False
    if counted and verb not in _NOT_SIZING - ({"push"} if "to" in keys else set()):
        return "scale", False
    if (
        verb in _RETREATS | {"get", "bring", "return", "reset"}
        and keys & v.EARLIER
        and keys & {"back", "to", "on"}
    ):
        return "rollback", False
    retreats = verb in _RETREATS - {"send", "go"} and after[:2] != ["that", "back"]
    if (retreats and "back" in soon and "up" not in soon) or (verb == "go" and after == ["back"]):
        return "rollback", False
    if verb in _RETREATS and {"back", "to"} <= keys and keys & v.REVISION_LABELS:
        return "rollback", False
    if (verb in ("pull", "yank") or (verb == "take" and "out" in after)) and keys & {
        "release",
        "deploy",
        "version",
        "build",
    }:
        return "rollback", False
    if verb in ("kick", "relaunch", "reload") and "off" not in soon and "out" not in soon:
        return "restart", False
    if (verb in ("roll", "refresh") and keys & v.REPLICAS) or (verb == "turn" and {"off", "and"} <= keys):
        return "restart", False
    if verb in (v.UP | v.DOWN | {"give", "spin"}) - {"kill", "back"} and keys & v.REPLICAS:
        return "scale", False
    if (verb in _DELIVERS and keys & FLOATING) or (verb in ("push", "update") and of_kind(nearby, "service")):
        return "deploy", False
    return None, False


def _counted(words: Sequence[Word]) -> bool:
    keys = keys_of(words)
    one_more = (
        bool(keys & v.REPLICAS) and bool(keys & {"another", "a", "an"}) and bool(keys & (v.UP | v.DOWN))
    )
    return (
        bool(of_kind(words, "number", "step", "factor", "percent"))
        or one_more
        or bool(keys & v.FACTORS.keys())
    )


def _until_aside(words: Sequence[Word]) -> list[Word]:
    """Stops where an explanation starts with no comma: "restart auth it's stuck"."""
    for at, word in enumerate(words[:-1]):
        after = words[at + 1].key
        possessive = word.key == "its" and (after in v.REPLICAS | v.REVISION_LABELS | v.EARLIER | {"last"})
        subject = word.key in v.words("it they we i") and after in v.FINITE
        bound = possessive or words[at - 1].key in v.WH or after in ("a", "canary", "many")
        if at > 1 and not bound and (subject or word.key in _ASIDES):
            return list(words[:at])
    return list(words)


def object_of(cue: Cue) -> list[Word]:
    return objects.object_words(cue.verb, cue.words) if cue.verb in cue.words and cue.verb else cue.words


def _fragments_after(clause: Clause, message: Message) -> list[Word]:
    words: list[Word] = []
    for later in message.clauses[message.clauses.index(clause) + 1 :]:
        if not later.fragment or later.opener in v.CONDITIONS | {"before"}:
            break
        words += later.words
    return words


def _listed(cue: Cue, cues: Sequence[Cue], message: Message) -> list[Cue]:
    """Gives a cue the fragments around it. "…and search" is the same request again."""
    at = message.clauses.index(cue.clause)
    taken = {other.clause for other in cues if other.mood}
    if all(earlier.fragment for earlier in message.clauses[:at]):
        cue.shared = [word for earlier in message.clauses[:at] for word in earlier.words]
    elif at and message.clauses[at - 1].fragment and message.clauses[at - 1].paused:
        cue.shared = list(message.clauses[at - 1].words)
    if cue.shared and not of_kind(cue.words, "service"):
        cue.words, cue.shared = cue.shared + cue.words, []
    family = [cue]
    for later in message.clauses[at + 1 :]:
        content = [word for word in later.words if word.key not in v.ARTICLES | v.FILLERS]
        name = later.opener == "and" and bool(content) and content[0].strange and Clause(content[1:]).fragment
        name = name and not keys_of(content) & (v.LATER | v.PRONOUNS)
        if later in taken or later.opener in v.CONDITIONS | {"before"} or not (later.fragment or name):
            break
        wanted = [word for word in later.words if not message.excluded(word)]
        again = name or any(
            of_kind(wanted, kind) and of_kind(family[-1].words, kind) for kind in ("service", "environment")
        )
        listing = later.opener in ("and", "then", "also", "plus") or (
            of_kind(wanted, "service") and not later.asks
        )
        if again and listing and not keys_of(later.words) & (v.CORRECTIONS | {"or"}):
            family.append(replace(cue, clause=later, words=list(later.words), shared=[]))
        else:
            family[-1].words = family[-1].words + later.words
    prefix = cue.shared
    for member in family:
        member.shared = prefix + [word for other in family if other is not member for word in other.words]
    return family


def _verbless(message: Message, mentions: Sequence[Cue]) -> Cue | None:
    """A request by its shape alone: "to prod: auth v2", "checkout replicas=7", "I want 5 search pods"."""
    if [word.key for word in message.words] == ["+1"]:
        return None  # agreement, not a count
    for clause in message.clauses:
        words = clause.words + _fragments_after(clause, message)
        keys = keys_of(words)
        wanted = bool(keys & (v.WANTING | {"lets"})) or ("could" in keys and bool(keys & {"use", "with"}))
        verbs = [cue.verb for cue in mentions if cue.clause is clause and cue.verb]
        if any(verb.key not in _NOT_VERBS or message.before(verb) == "to" for verb in verbs):
            continue
        told = states([word for word in words if not (wanted and word.key in v.WANTING | _WISHING)])
        announced = not wanted and any(key.endswith("ing") or key in v.PEOPLE | {"ill"} for key in keys)
        if told or announced or clause.question or keys & _NOT_IN_A_SHAPE:
            continue
        pleads = bool(keys_of(message.words) & v.PLEAS)
        aimed = wanted or pleads or bool(keys & _AIMS or of_kind(words, "step"))
        if not (action := _shape(words, aimed, wanted and bool(keys_of(message.words) & v.REPLICAS))):
            continue
        alone = all(other.fragment or other is clause for other in message.clauses)
        # An unknown name gets a question of its own; any other odd word may be a verb that we lack.
        odd = [w for w in objects.before_purpose(words) if w.kind == "word" and w.key not in _IN_A_SHAPE]
        if odd or (not aimed and (keys & {"at", "from"} or not alone)):
            mood = Mood.UNSURE
        elif (alone or wanted) and aimed and (pleads or not keys & {"should", "down", "up"}):
            mood = Mood.ORDER
        else:
            mood = Mood.LIKELY if alone or wanted or pleads or clause is message.clauses[-1] else Mood.UNSURE
        return Cue(action, min(mood, surroundings(clause, message)), clause, None, words)
    return None


def _shape(words: Sequence[Word], aimed: bool, of_replicas: bool) -> str | None:
    keys = keys_of(words)
    placed = bool(of_kind(words, "environment"))
    if of_kind(words, "revision") and (aimed or placed):
        return "rollback" if "back" in keys else "deploy"
    sized = of_replicas or keys & (v.REPLICAS | v.MORE | v.FEWER | {"to", "->", "actually", "lets"})
    if of_kind(words, "step", "factor") or (sized and _counted(words) and not of_kind(words, "percent")):
        return "scale"
    if aimed and keys & v.REPLICAS and keys & (v.MORE | v.FEWER):
        return "scale"
    if aimed and placed and keys & (FLOATING | {"new"}):
        return "deploy"
    return "rollback" if aimed and keys & v.EARLIER and keys & (v.REVISION_LABELS | {"back"}) else None
