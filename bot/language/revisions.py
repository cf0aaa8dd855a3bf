"""Which revision to deploy or to go back to. It is always copied letter for letter."""

from collections.abc import Sequence

from bot.actions.slots.revisions import FLOATING, LAST_STABLE
from bot.domain.doubts import Doubt, choice
from bot.language import vocabulary as v
from bot.language.clauses import Message, keys_of, of_kind
from bot.language.cues import Cue, object_of
from bot.language.words import Word

_LABELS = v.ARTICLES | v.REVISION_LABELS | v.words("old new previous good stable known last")
_REPLACED = v.words("from replacing replace over")


def _candidates(words: Sequence[Word], message: Message) -> list[Word]:
    """Words that look like revisions, and others that are called one: "tag blue-2"."""
    found = []
    for word in words:
        labelled = message.before(word, {"="}) in v.REVISION_LABELS - {"release"}
        token = word.kind == "quote" and " " not in word.text
        unusual = (word.strange and not word.key.endswith("ing")) or word.kind == "number"
        mixed = (
            word.strange and any(c.isdigit() for c in word.key) and word.key[0].isalpha() and "-" in word.key
        )
        if (
            word.kind == "revision"
            or token
            or (labelled and unusual)
            or (mixed and word.key[:3] not in ("us-", "eu-"))
        ):
            found.append(word)
    found = of_kind(found, "revision") or found
    return [word for word in found if not message.excluded(word)]


def _one(about: str, words: Sequence[Word]) -> Word | Doubt | None:
    spellings = list(dict.fromkeys(word.text for word in words))
    if len(spellings) > 1:
        return choice(about, "Which revision do you mean?", spellings)
    return words[0] if words else None


def revision_of(cue: Cue, message: Message) -> Word | Doubt | None:
    own = [word for word in _candidates(cue.words, message) if message.before(word, _LABELS) not in _REPLACED]
    if len(own) == 2 and message.before(own[1], _LABELS) in ("to", "->", "with"):
        own = own[1:]
    if own:
        return _one("revision", own)
    if floating := next((word for word in cue.words if word.key in FLOATING), None):
        return floating
    if message.after(cue.verb or cue.words[0], v.ARTICLES) == "canary":
        return choice("revision", "Press Promote under the canary's verdict, or name its revision.")
    others = [word for word in of_kind(message.words, "revision") if word not in cue.words]
    services = {word.value for word in of_kind(message.words, "service")}
    keys = {key for word in others for key in keys_of(message.clause_of(word).words)}
    spoiled = keys & (v.NEGATIONS | v.words("broken bad broke failing crashing buggy failed crashes"))
    # "the fix" is not the revision that was mentioned; "it" is.
    refers = not keys_of(object_of(cue)) & v.words("fix hotfix patch new next newer something")
    if others and (spoiled or len(services) > 1 or not (refers or keys & v.words("fix hotfix fixes"))):
        return choice("revision", "Which revision do you mean?", [word.text for word in others])
    return _one("revision", others)


def target_of(cue: Cue, message: Message) -> Word | Doubt | None:
    """None is the last stable release."""
    own = _candidates(cue.words, message)
    own += [w for w in of_kind(cue.words, "number") if message.before(w) == "to" and w not in own]
    if aimed := [w for w in own if message.before(w, _LABELS) in ("to", "->", "on", "onto", "=", "or")]:
        return _one("target", aimed)
    verb = cue.verb.key if cue.verb else ""
    for word in own:
        left = message.before(word, _LABELS) in _REPLACED or message.after(word) in v.words(
            "deploy release rollout"
        )
        # What is reverted is what goes; "revert checkout v2" is less plain.
        left = left or (cue.verb is not None and word.start < cue.verb.start)
        left = left or (verb == "revert" and message.before(word, _LABELS) == "revert")
        if verb in ("restore", "put", "bring") and not left:
            return word
        # "roll back checkout v2" may name the release to leave or the one to return to.
        if (
            not left
            and verb not in ("undo", "back", "backout", "pull")
            and not keys_of(cue.words) & v.EARLIER
        ):
            return _either(word.text)
    keys = keys_of(cue.clause.words) | keys_of(cue.words)
    elsewhere = [word for word in of_kind(message.words, "revision") if word not in cue.words]
    praised = [w for w in elsewhere if _praised(w, message)]
    if any(word.key == "to" and message.after(word) in ("that", "it", "this") for word in cue.words):
        return _one("target", praised or elsewhere) or _vague()
    if len(praised) == 1 and not keys & v.EARLIER:
        return _either(praised[0].text)
    steps = [word for word in of_kind(cue.words, "number") if word.value != 1]
    dated = keys & v.words(
        "yesterday yesterdays ago weeks mondays tuesdays wednesdays thursdays fridays mornings"
    )
    named = [w for w in object_of(cue) if w.strange and message.before(w, _LABELS) == "to"]
    if named and not dated:
        return _either(named[0].text)
    if any(c.opener == "before" and c.words[0].kind == "revision" for c in message.clauses):
        return _vague()
    to_a_time = "to" in keys_of(cue.words) and (
        dated or keys & (v.LATER | {"first"}) or of_kind(cue.words, "time", "duration")
    )
    if steps or to_a_time or "twice" in keys or ("to" in keys and keys & FLOATING and not keys & v.EARLIER):
        return _vague()
    return None


def _praised(word: Word, message: Message) -> bool:
    keys = keys_of(message.clause_of(word).words)
    return bool(keys & v.WELL) and not keys & v.NEGATIONS


def _either(revision: str) -> Doubt:
    text = f"Back to `{revision[:80]}`, or to the last stable release?"
    return choice("target", text, (revision, LAST_STABLE))


def _vague() -> Doubt:
    return choice("target", "Back to which revision? `history` lists them.", (LAST_STABLE,))
