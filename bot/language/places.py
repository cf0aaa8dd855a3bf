"""Which service and which environment a request is about.

A name that the catalogue lacks is asked about. The context and the default fill only a real gap.
"""

from collections.abc import Sequence

from bot.actions import slots
from bot.actions.slots.revisions import FLOATING
from bot.domain.doubts import Doubt, choice, unknown
from bot.language import vocabulary as v
from bot.language.clauses import Clause, Message, keys_of, of_kind, past
from bot.language.cues import Cue, object_of
from bot.language.objects import PLAIN
from bot.language.spelling import FORMS
from bot.language.words import Names, Word

_NAMING = v.READS["logs"] | v.READS["status"] | v.READS["history"] | v.CHANGE_NOUNS
_DESCRIBES = v.ARTICLES | v.words("whole entire")


def _values(words: Sequence[Word]) -> list[str]:
    return list(dict.fromkeys(word.value for word in words))


def _said_to_be_well(word: Word, message: Message) -> bool:
    clause = message.clause_of(word)
    keys = keys_of(clause.words)
    return bool(keys & v.WELL) and not keys & v.NEGATIONS and not clause.question


def service_of(cue: Cue, message: Message, names: Names, spoken_for: Sequence[Word]) -> str | Doubt | None:
    changes = message.actions[cue.action].changes
    mentioned = [word for word in of_kind(message.words, "service") if word not in spoken_for]
    wanted = [word for word in mentioned if not message.excluded(word)]
    own = [word for word in wanted if word in cue.words]
    if cue.verb in cue.words and (objects := [word for word in own if word.start > cue.verb.start]):
        own = objects
    if own:
        if len(_values(own)) > 1:
            return choice("service", "Which service do you mean?", _values(own))
        if changes and (longer := _longer_name(own[0], cue, message)):
            return unknown("service", longer, names.catalogue, [own[0].value])
        return str(own[0].value)
    candidates = [word for word in cue.words if word not in spoken_for]
    if stranger := _stranger(cue, candidates, message, names, bool(wanted)):
        likely = names.resembling(stranger, "service")
        return unknown("service", stranger.text, names.catalogue, likely)
    keys = keys_of(object_of(cue))
    many = keys & (v.EVERYTHING | v.OTHERS) and not keys & v.REPLICAS
    if changes and many and not (keys & {"everywhere", "environments", "envs"}):
        ruled_out = _values([word for word in mentioned if word not in wanted])
        rest = [name for name in names.catalogue.services if name not in ruled_out]
        return choice("service", "I change one service at a time. Which one?", rest)
    if shared := _values([word for word in wanted if word in cue.shared]):
        return shared[0] if len(shared) == 1 else choice("service", "Which service do you mean?", shared)
    troubled = [word for word in wanted if not _said_to_be_well(word, message)]
    if len(_values(troubled)) == 1:
        if changes and message.after(troubled[0]) in v.THINGS:
            name = f"{troubled[0].text} {message.after(troubled[0])}"
            return unknown("service", name, names.catalogue, [troubled[0].value])
        return str(troubled[0].value)
    subjects = [
        word for clause in message.clauses if clause is not cue.clause for word in _subject(clause, names)
    ]
    if subjects and not troubled:
        likely = names.resembling(subjects[0], "service")
        return unknown("service", subjects[0].text, names.catalogue, likely)
    if len(_values(mentioned)) == 1 and wanted and sum(bool(_subject_left(c)) for c in message.clauses) == 0:
        return str(wanted[0].value)
    if mentioned:
        others = _values(troubled) or [
            name for name in names.catalogue.services if name not in _values(mentioned)
        ]
        return choice("service", "Which service do you mean?", others)
    return None


def _subject_left(clause: Clause) -> bool:
    """Whether the clause speaks of something else: "…but the other one isn't"."""
    return bool(keys_of(clause.words) & v.OTHERS) or clause.opener == "but"


def _longer_name(word: Word, cue: Cue, message: Message) -> str | None:
    """As in "checkout legacy" or "legacy checkout", which may be another workload."""
    following = message.following(word)
    if (
        following
        and (following[0].strange or following[0].key == "worker")
        and following[0] in object_of(cue)
    ):
        ends = (
            len(following) == 1
            or following[1].key in v.PREPOSITIONS | v.FILLERS
            or following[1].kind != "word"
        )
        if (
            ends
            and following[0].key not in ("api", "backend")
            and not following[0].key.endswith(("ly", "ing"))
        ):
            return f"{word.text} {following[0].text}"
    earlier = [w for w in object_of(cue) if w.end <= word.start]
    if cue.verb and earlier and earlier[-1].strange and not earlier[-1].key.endswith(("ing", "ed", "y", "s")):
        return f"{earlier[-1].text} {word.text}"
    return None


def _stranger(cue: Cue, words: Sequence[Word], message: Message, names: Names, named: bool) -> Word | None:
    """A word that stands where the service should."""
    strange = [word for word in words if word.strange and not _like_environment(word, names)]
    if alike := next((word for word in strange if names.resembling(word, "service")), None):
        return alike
    workers = [word for word in words if word.key in ("worker", "workers") and message.before(word) == "the"]
    called = [
        w for w in words if w.kind == "word" and message.after(w) in ("service", "svc") and w.key not in PLAIN
    ]
    if (workers or called) and not named:
        return (workers or called)[0]
    if message.actions[cue.action].changes:
        lead = [w for w in words if cue.verb and w.start < cue.verb.start and not named]
        return next((word for word in strange if word in object_of(cue) or word in lead), None)
    for word in strange:
        before, after = message.before(word, _DESCRIBES), message.after(word)
        introduced = before in v.words("of for from on to with") | _NAMING | v.SHOW
        subject = (
            before in v.AUXILIARIES | {"hows", "whats"} or after in _NAMING | v.REPLICAS | v.WELL | v.FINITE
        )
        if (introduced or subject) and not named and not past(word) and not word.key[0].isdigit():
            return word
    return None


def _subject(clause: Clause, names: Names) -> list[Word]:
    """What a statement is about, if that is a name we lack: "inventory is down, restart it"."""
    words = [word for word in clause.words if word.key not in v.FILLERS | v.ARTICLES]
    words = [word for word in words if word.kind != "environment"]
    if alike := [word for word in words if names.resembling(word, "service")]:
        return alike
    for word, before in zip(words, [None, *words], strict=False):
        if not word.strange or word.key in v.FOREIGN - v.THINGS or word.key[0].isdigit():
            continue
        if (
            before is None
            and word.key not in _SYMPTOMS
            and not past(word)
            and not _like_environment(word, names)
        ):
            return [word]
        if before and before.key in ("on", "of", "broke", "for") and not _like_environment(word, names):
            return [word]
    return []


_SYMPTOMS = v.words("""
    customers customer people logins login p99 p95 p50 everyone nothing something graphs metrics tests
    responses sentry datadog pagerduty grafana prometheus alarms probes readiness
    liveness pages pager reports complaints
""")


def _like_environment(word: Word, names: Names) -> bool:
    head = word.key.split("-")[0].rstrip("0123456789")
    return word.kind == "word" and (
        word.key in v.ENVIRONMENT_LIKE or head in v.ENVIRONMENT_LIKE - {"us"} or word.key.startswith("us-")
        or bool(names.resembling(word, "environment"))
    )  # fmt: skip


def source_of(cue: Cue, message: Message) -> Word | None:
    """The environment to promote from."""
    places = of_kind(cue.words, "environment")
    others = [word for word in of_kind(message.words, "environment") if word not in places]
    promoted = (
        cue.verb and cue.verb.key == "promote" and len(others) == 1 and others[0].start < cue.verb.start
    )
    if promoted and not message.excluded(others[0]) and others[0].value not in _values(places):
        return others[0]  # "auth looks good in staging, promote it"
    for word in places:
        if message.before(word, v.ARTICLES) in ("to", "->", "into", "onto"):
            continue
        lead = keys_of(w for w in cue.words if w.start < word.start)
        heads = len(places) > 1 and word is places[0] and not message.excluded(places[1])
        described = (
            len(places) > 1
            and bool(lead & {"whats", "what", "whatever"})
            and word is places[0]
            and not lead & FLOATING
        )
        if message.before(word, v.ARTICLES) == "from" or described:
            return word
        if heads and "or" not in keys_of(cue.words):
            return word
    return None


def environment_of(
    cue: Cue, message: Message, names: Names, spoken_for: Sequence[Word]
) -> str | Doubt | None:
    changes = message.actions[cue.action].changes
    everywhere = names.catalogue.environments
    mentioned = [word for word in of_kind(message.words, "environment") if word not in spoken_for]
    wanted = [
        word for word in mentioned if not (message.excluded(word) or (changes and _compared(word, message)))
    ]
    for words in (cue.words, cue.shared, message.words):
        here = [word for word in wanted if word in words]
        if words is message.words and len(_values(here)) > 1:
            here = [word for word in here if not _said_to_be_well(word, message)] or here
        if words is message.words and _only_background(here, cue, message):
            break
        places = [
            w for w in words if w not in spoken_for and _is_unknown_place(w, cue, message, names, bool(here))
        ]
        if places:
            likely = names.resembling(places[0], "environment")
            return unknown("environment", places[0].text, names.catalogue, likely)
        if len(_values(here)) > 1:
            return choice("environment", "In which environment?", _values(here))
        if here:
            return str(here[0].value)
        if changes and words is cue.words and keys_of(words) & {"everywhere", "environments", "envs"}:
            return choice("environment", "I change one environment at a time. Which one?", everywhere)
    if mentioned and changes:
        ruled_out = _values([word for word in mentioned if word not in wanted])
        return choice("environment", "In which environment?", [e for e in everywhere if e not in ruled_out])
    return None


def _compared(word: Word, message: Message) -> bool:
    """ "Restart auth like we did in staging" names where it was done before, not where to do it."""
    lead = [each.key for each in message.words if each.start < word.start][-5:]
    while lead and lead[-1] in {"in", "on", "for", "did", "done", "have", "we", "you", "i", "they"}:
        lead.pop()
        if len(lead) > 1 and lead[-1] in ("like", "as") and lead[-2] not in ("would", "id"):
            return True
    return False


def _only_background(found: Sequence[Word], cue: Cue, message: Message) -> bool:
    """ "v2 looks good in staging, ship it" does not ask for staging."""
    if not found or not message.actions[cue.action].changes or "there" in keys_of(cue.words):
        return False
    negated = any(message.clause_of(word).keys[0] in v.NEGATIONS for word in found)
    if message.actions[cue.action].slot(slots.Revision) is not None:
        return negated or not all(keys_of(message.clause_of(word).words) & v.WANTING for word in found)
    return negated or any(_said_to_be_well(word, message) for word in found)


def _is_unknown_place(word: Word, cue: Cue, message: Message, names: Names, known: bool) -> bool:
    if word.kind != "word" or message.excluded(word) or word.key == "us":
        return False
    before, after = message.before(word, v.ARTICLES), message.after(word)
    placed = before in ("in", "on", "into", "onto") or (
        before in ("to", "->") and message.actions[cue.action].slot(slots.Revision) is not None
    )
    if _like_environment(word, names):
        if word.key in v.words("test testing demo perf local integration beta alpha"):
            by_name = any(w.kind == "service" for w in message.following(word)[:1])
            return (placed and not known) or by_name or after in v.ENVIRONMENT_NOUNS
        return word in cue.words or (not known and message.clause_of(word).opener != "before")
    if not word.strange or word not in cue.words or word.key in v.ENVIRONMENT_NOUNS or word.key in FORMS:
        return False
    has_service = bool(of_kind(message.words, "service"))
    bare = message.before(word) not in v.ARTICLES and word in object_of(cue)
    return after in v.ENVIRONMENT_NOUNS or (placed and bare and has_service and not known)
