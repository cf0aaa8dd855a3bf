"""Finds the reads that a message's own words ask for, and their arguments."""

from collections.abc import Sequence

from bot.language import vocabulary as v
from bot.language.clauses import Clause, Message, keys_of, of_kind, past
from bot.language.cues import Cue
from bot.language.mood import Mood
from bot.language.spelling import FORMS
from bot.language.words import Word, leading

_CHANGED = v.words("""
    deploy deployed release released ship shipped change changed scaled restarted rolled reverted pushed
    touched updated went modified bumped promoted rollback deployment
""")
_ABOUT_LOGS = v.LOG_TOPICS | v.words("""
    say saying said print printed message line complaining spitting writing find look mention stack emit
    emitting reporting
""")
_ABOUT_THE_PAST = v.words("""
    who when happened last before previous recent recently lately today yesterday week past earlier overnight
    morning anyone someone anybody went been
""")
_TEXT_ENDS = v.READS["logs"] | v.words("in on from since over during within for please pls thanks today")
_NOT_TEXT = (
    v.ARTICLES | v.PRONOUNS | v.FILLERS | v.READS["logs"] | v.PREPOSITIONS | v.FILTER_MARKS | v.SHOW | v.WH
    | v.words("-i -e -r me us last past lines line entries")
    | v.words("word string text phrase term anything any all out through")
)  # fmt: skip


def reads_in(message: Message) -> list[Cue]:
    cues = []
    for clause in message.clauses:
        if action := _named(clause, message):
            mood = Mood.ORDER if asked_for(clause) else Mood.MENTION
            cues.append(Cue(action, mood, clause, None, list(clause.words)))
    return cues


def supported(action: str, message: Message) -> bool:
    """Whether anything in the words points to the read that a model chose."""
    keys = {key.removesuffix("s") for key in keys_of(message.words)}
    if keys_of(message.words) & v.READS.get(action, frozenset()):
        return True
    if action == "logs":
        literal = of_kind(message.words, "quote") or keys & _ABOUT_LOGS
        return bool(literal) and not keys & {"rate", "many", "still"}
    if action == "history":
        outcome = keys & (v.OUTCOMES | v.WELL | v.words("yet finish finished work help now"))
        return bool(keys & _ABOUT_THE_PAST) and not outcome
    return True


def asked_for(clause: Clause) -> bool:
    keys = clause.keys
    if not keys or keys[0] in v.NEGATIONS or "thanks" in (clause.words[0].key,):
        return False
    framed = leading(keys, v.FRAMES) or leading(keys[1:], v.FRAMES) or set(keys[:2]) & v.WANTING
    opens = keys[0] in v.SHOW | {"grep", "tail", "let"}
    # A participle alone makes no statement here: "auth logs filtered on timeout".
    return bool(clause.question or framed or opens or not keys_of(clause.words) & v.FINITE)


def _named(clause: Clause, message: Message) -> str | None:
    signing_in = any(
        w.key in ("log", "logging", "logged") and message.after(w) in ("in", "out") for w in clause.words
    )
    keys = keys_of(clause.words)
    if signing_in and not of_kind(clause.words, "service"):
        keys -= {"log", "logging", "logged"}
    if "log" in keys and keys & v.words("change deploy release audit deployment"):
        return "history"
    for name, action in message.actions.items():
        if not action.changes and name != "status" and keys & v.READS.get(name, {name}):
            return name
    if keys & {"find", "search", "scan"} and (of_kind(clause.words, "quote") or "for" in keys):
        return "logs"
    asks_of_past = keys & {"who", "whos", "when"} or clause.opener == "when"
    if keys & v.CHANGE_NOUNS - {"versions"} or (asks_of_past and keys & _CHANGED):
        return "history"
    if "what" in keys and "was" in keys and "before" in {other.opener for other in message.clauses}:
        return "history"
    if keys & {"changed", "touched", "modified"} or ("versions" in keys and not keys & {"running", "live"}):
        return "history"
    if (
        clause.question
        and keys & (_CHANGED | {"version"})
        and keys & v.words("recently lately previous previously")
    ):
        return "history"
    return "status" if keys & v.READS["status"] else None


def window(cue: Cue, message: Message) -> tuple[int | None, str | None]:
    """How far back to read, or why the words for that went unused."""
    if spans := of_kind(cue.words, "duration") or of_kind(message.words, "duration"):
        return spans[0].value, None
    vague = [w for w in cue.words if w.kind == "time" or w.key in v.words("yesterday today morning night")]
    if vague:
        return (
            None,
            f'I left out "{vague[0].text}". To read further back, give a duration, such as `since 3h`.',
        )
    return None, None


def text_to_find(cue: Cue, message: Message, hint: str | None) -> list[Word] | str | None:
    """The words to filter by, or a literal taken from inside one."""
    for words in (cue.words, message.words):
        if quotes := [w for w in words if w.quoted and w.kind not in ("service", "environment", "duration")]:
            return quotes[:1]
    for mark in message.words:
        if (
            mark.kind == "word"
            and mark.key in v.FILTER_MARKS | {"by"}
            and (run := _run(message.following(mark)))
        ):
            named = any(word.kind == "service" for word in message.words)
            if named or mark.key != "for" or not run[0].strange or keys_of(cue.words) & {"grep", "search"}:
                return run
    if hint and (at := message.text.casefold().find(hint.casefold())) >= 0:
        covered = [word for word in message.words if word.start < at + len(hint) and word.end > at]
        if covered and all(_is_text(word) for word in covered):
            return message.text[at : at + len(hint)]
    for word in cue.words:
        if word.key.removesuffix("s") in v.LOG_TOPICS:
            return word.text[: len(word.key.removesuffix("s"))]
    return None


def _is_text(word: Word) -> bool:
    return word.kind not in ("service", "environment", "duration", "time") and word.key not in _NOT_TEXT


def _run(words: Sequence[Word]) -> list[Word]:
    run: list[Word] = []
    for word in words:
        if run and (word.key in _TEXT_ENDS or (word.kind != "word" and not _is_text(word))):
            break
        if run or _is_text(word):
            run.append(word)
        elif word.key == "on" and word is words[0]:
            continue  # "filtered on"
        elif word.kind != "word" or word.key in _TEXT_ENDS | {"last", "past"}:
            break
    while run and not _is_text(run[-1]):
        run.pop()
    tells = len(run) > 4 or any(word.key in FORMS and past(word) for word in run[1:])
    return [] if tells or (run and run[0].kind == "number" and run[-1].key == "lines") else run
