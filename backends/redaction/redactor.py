"""Runs every rule, the team's patterns and the known values over a text."""

import base64
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import quote

import re2

from backends.contract import Evidence
from backends.redaction import commands, nearby, pairs, places, shapes, sql, unnamed, words
from backends.redaction.private_keys import private_keys
from backends.redaction.spans import MARK, REDACTED, Span, replace, searcher

_SHORTEST_SECRET = 4  # A shorter literal would blank parts of ordinary words.
_PASSES = 4
_LONGEST_QUOTE = 20_000  # characters
_NEAR = 1000  # bytes
_RULES = (shapes.tokens, shapes.logins, private_keys, pairs.values, commands.passwords, sql.passwords)
_GUESSES = (nearby.after_names, nearby.quoted, places.passwords, unnamed.by_looks)

Redact = Callable[[str], str]


class Redactor:
    """Replaces secrets with `[redacted]`, keeping the number of lines. Safe to share between threads.

    `patterns` are the team's RE2 expressions, whose whole match is replaced. `secrets` are literal values,
    also found when URL-encoded, in JSON or in base64; those under four characters are ignored. Without
    `guesses`, nothing is hidden for its look alone.
    """

    def __init__(
        self, patterns: Sequence[str] = (), secrets: Iterable[str] = (), *, guesses: bool = True
    ) -> None:
        self._guesses = _GUESSES if guesses else ()
        self._patterns = [_team_pattern(pattern) for pattern in patterns]
        self._literals = {form for secret in secrets for form in _spellings(secret)}

    def __call__(self, text: str) -> str:
        data = original = text.encode("utf-8", "surrogatepass")
        # A replacement changes its neighbours' context, so go on until nothing more is found.
        for turn in range(_PASSES):
            spans = [
                (at + start, at + end)
                for at, until in (_around_marks(data) if turn else [(0, len(data))])
                for start, end in self._spans(data[at:until])
            ]
            before, data = data, replace(data, spans)
            if data == before:
                return text if data == original else data.decode("utf-8", "surrogatepass")
        # Only text built to unfold one secret a pass gets here. Withhold it rather than take quadratic time.
        return "\n".join(REDACTED for _ in text.split("\n"))

    def _spans(self, data: bytes) -> list[Span]:
        spans = [span for rule in _RULES for span in rule(data)]
        spans += (words.whole(data, span) for guess in self._guesses for span in guess(data))
        spans += list(unnamed.repeated(data, spans))
        for pattern in self._patterns:
            spans += (match.span() for match in pattern.finditer(data))
        return spans + list(_occurrences(data, self._literals))


def _around_marks(data: bytes) -> Iterator[Span]:
    """The whole lines near what has been replaced. The rest of a long log need not be read again."""
    end = 0
    while (mark := data.find(MARK, end)) >= 0:
        start = max(end, data.rfind(b"\n", end, max(0, mark - _NEAR)) + 1)
        while mark >= 0:
            end = data.find(b"\n", mark + _NEAR) + 1 or len(data)
            mark = data.rfind(MARK, max(mark + 1, end - _NEAR), end + _NEAR)
        yield start, end


def _team_pattern(pattern: str) -> Any:
    try:
        compiled = searcher(pattern, utf8=True)
    except (re2.error, UnicodeError) as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
        raise ValueError(
            f"The redaction pattern {pattern!r} is not valid RE2: {cause}. "
            "RE2 has no look-around or back-references; match the whole secret instead."
        ) from None
    if compiled.fullmatch(b""):
        raise ValueError(f"The redaction pattern {pattern!r} matches empty text. Use + in place of * or ?.")
    return compiled


def _spellings(secret: str) -> Iterator[bytes]:
    for line in secret.splitlines():
        raw = line.strip().encode("utf-8", "surrogatepass")
        if len(raw) >= _SHORTEST_SECRET:
            yield from (raw, quote(raw, safe="").encode(), base64.b64encode(raw).rstrip(b"="))
            yield json.dumps(line.strip())[1:-1].encode()


def _occurrences(data: bytes, literals: Iterable[bytes]) -> Iterator[Span]:
    for literal in literals:
        at = data.find(literal)
        while at >= 0:
            yield at, at + len(literal)
            at = data.find(literal, at + len(literal))


def secrets_in(variables: Iterable[tuple[str, str]]) -> Iterator[str]:
    """What would be hidden of these values beside their names. A value may be a whole file."""
    for name, value in dict.fromkeys(variables):
        raw = value.encode("utf-8", "surrogatepass")
        parts = [raw[start:end] for rule in _RULES for start, end in rule(raw)]
        parts += [raw] if pairs.is_secret(name.encode(errors="replace"), raw) else []
        yield from (part.decode(errors="replace") for part in parts)


def with_variables(redact: Redact, variables: Iterable[tuple[str, str]]) -> Redact:
    """Also hides the secrets in a workload's variables, wherever they stand."""
    literals = {form for secret in secrets_in(variables) for form in _spellings(secret)}
    if not literals:
        return redact

    def both(text: str) -> str:
        data = text.encode("utf-8", "surrogatepass")
        # Together with the rules, or a value inside a longer secret could break that one's shape.
        spans = [*_occurrences(data, literals)]
        if spans:
            spans += (span for rule in _RULES for span in rule(data))
            text = replace(data, spans).decode("utf-8", "surrogatepass")
        return redact(text)

    return both


def redact_evidence(evidence: Evidence, redact: Redact) -> Evidence:
    """Before it is cut for a card, since half a secret is not recognised."""
    redact = with_variables(redact, evidence.variables)
    return Evidence(log_tail=redact(evidence.log_tail), events=tuple(map(redact, evidence.events)))


def redact_values(value: Any, redact: Redact) -> Any:
    """Every string in a JSON-like value."""
    if isinstance(value, dict):
        return {name: redact_values(item, redact) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [redact_values(item, redact) for item in value]
    return redact(value) if isinstance(value, str) else value


def shortened(text: str, most: int) -> str:
    """Another program's words on one line, for a message of ours. Half a secret would not be recognised.

    It ends between two words, so that the bot's own secrets and a team's patterns are still found later.
    """
    line = " ".join(built_in(text[:_LONGEST_QUOTE]).split())
    return line if len(line) <= most else line[: most + 1].rpartition(" ")[0] + " …"


def shown_beside(name: str, value: str, redact: Redact) -> str:
    """A value that is shown apart from its name."""
    is_secret = pairs.is_secret(name.encode(errors="replace"), value.encode(errors="replace"))
    return REDACTED if is_secret else redact(value)


built_in = Redactor()
