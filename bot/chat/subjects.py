"""Reads "checkout in staging …" from the start of a bot command."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.runtime import Fleet


@dataclass(frozen=True)
class Subject:
    service: str | None
    environment: str | None
    rest: Sequence[str]


def read_subject(fleet: Fleet, words: Sequence[str]) -> Subject:
    """An unknown name is refused with the nearest ones."""
    catalogue, rest = fleet.config.catalogue, list(words)
    service = environment = None
    if rest and rest[0].lower() not in ("in", "for"):
        name = rest.pop(0).rstrip(",:")
        environment = None if catalogue.service(name) else catalogue.environment(name)
        service = None if environment else fleet.service_name(name)
    # "on" may also open a title: "on fire".
    placed = len(rest) >= 2 and (
        rest[0].lower() == "in" or (rest[0].lower() == "on" and catalogue.environment(rest[1].rstrip(",:")))
    )
    if not environment and placed:
        environment, rest = fleet.environment(rest[1].rstrip(",:")), rest[2:]
    elif not environment and rest and (environment := catalogue.environment(rest[0].rstrip(",:"))):
        rest = rest[1:]
    return Subject(service, environment, rest)
