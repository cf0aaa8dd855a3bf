"""Guesses which services are released together. No I/O."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import takewhile

from backends.kubernetes.discovery import Workload
from backends.kubernetes.kinds import WORKLOAD_KINDS
from backends.oci import Image
from bot.domain.calls import MOST_MEMBERS


@dataclass(frozen=True)
class Suggestion:
    name: str
    services: tuple[str, ...]
    why: str


def suggest(services: Mapping[str, Mapping[str, Workload]], taken: Iterable[str]) -> list[Suggestion]:
    """By a shared label first. A service is in one group at most."""
    first = {name: next(iter(places.values())) for name, places in services.items()}
    used, grouped, found = {each.casefold() for each in (*taken, *services)}, set[str](), []
    for by_label in (True, False):
        sharing: dict[tuple[str, str], list[str]] = defaultdict(list)
        for name, workload in first.items():
            mark = workload.part_of if by_label else workload.image
            # Two teams that each run redis are not one release.
            common = not by_label and Image(workload.image).repository.startswith("library/")
            if mark and not common and name not in grouped:
                sharing[f"{workload.backend}/{workload.namespace}", mark].append(name)
        for (_, mark), names in sharing.items():
            if not 1 < len(names) <= MOST_MEMBERS:
                continue
            stem = _shared_start(names)
            name = (mark if by_label else stem or mark.rpartition("/")[2])[:48]
            while name.casefold() in used:
                name += "-all"
            used.add(name.casefold())
            grouped.update(names)
            names.sort(key=lambda each: WORKLOAD_KINDS[first[each].kind].scheduled)
            why = f"They are labelled as part of {mark}" if by_label else f"They share the image {mark}"
            found.append(Suggestion(name, tuple(names), why))
    return found


def _shared_start(names: list[str]) -> str:
    columns = zip(*(name.split("-") for name in names), strict=False)
    return "-".join(words[0] for words in takewhile(lambda words: len(set(words)) == 1, columns))
