"""Runs every rule, the team's patterns and the known values over a text."""

import base64
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import quote

import re2

from backends.contract import Evidence
from bot.domain.redaction import commands, pairs, shapes, sql
from bot.domain.redaction.private_keys import private_keys
from bot.domain.redaction.spans import REDACTED, Span, replace, searcher

_SHORTEST_SECRET = 4  # A shorter literal would blank parts of ordinary words.
_PASSES = 4
_RULES = (shapes.tokens, shapes.logins, private_keys, pairs.values, commands.passwords, sql.passwords)

Redact = Callable[[str], str]


class Redactor:
    """Replaces secrets with `[redacted]`, keeping the number of lines. Safe to share between threads.

    `patterns` are the team's RE2 expressions, whose whole match is replaced. `secrets` are literal values,
    also found when URL-encoded, in JSON or in base64; those under four characters are ignored.
    """

    def __init__(self, patterns: Sequence[str] = (), secrets: Iterable[str] = ()) -> None:
        self._patterns = [_team_pattern(pattern) for pattern in patterns]
        self._literals = {form for secret in secrets for form in _spellings(secret)}

    def __call__(self, text: str) -> str:
        data = original = text.encode("utf-8", "surrogatepass")
        # A replacement changes its neighbours' context, so go on until nothing more is found.
        for _ in range(_PASSES):
            before, data = data, replace(data, self._spans(data))
            if data == before:
                return text if data == original else data.decode("utf-8", "surrogatepass")
        # Only text built to unfold one secret a pass gets here. Withhold it rather than take quadratic time.
        return "\n".join(REDACTED for _ in text.split("\n"))

    def _spans(self, data: bytes) -> list[Span]:
        spans = [span for rule in _RULES for span in rule(data)]
        for pattern in self._patterns:
            spans += (match.span() for match in pattern.finditer(data))
        return spans + list(_occurrences(data, self._literals))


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


def with_variables(redact: Redact, variables: Iterable[tuple[str, str]]) -> Redact:
    """Also hides, wherever it stands, what would be hidden of a workload's variables beside their names."""
    literals: set[bytes] = set()
    for name, value in set(variables):
        raw = value.encode("utf-8", "surrogatepass")
        parts = [raw[start:end] for rule in _RULES for start, end in rule(raw)]
        parts += [raw] if pairs.is_secret(name.encode(errors="replace"), raw) else []
        for part in parts:
            literals.update(_spellings(part.decode(errors="replace")))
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
