"""Tags in a repository that several services share, such as `2.1.4-cart` and `2.1.4-checkout`. No I/O."""

import re
from collections.abc import Iterable

from bot.domain.calls import Catalogue, nearest

_WORD = re.compile(r"[^-_.+]+")
MOST_WORDS = 6  # of a service's name


class Tags:
    """As one service sees them."""

    def __init__(self, service: str, catalogue: Catalogue) -> None:
        self._service = service
        self._spellings = {
            tuple(_WORD.findall(spelling.casefold())): name
            for name, aliases in catalogue.services.items()
            if name not in catalogue.groups
            for spelling in (*aliases, name)
        }

    def nearest(self, asked: str, known: Iterable[str]) -> list[tuple[str, str | None]]:
        """Each comes with the other service that it is named for, and those that are come last."""
        by_version: dict[str, list[tuple[bool, bool, str, str | None]]] = {}
        for tag in known:
            named, version = self._split(tag)
            own = self._service in named
            other = named[0] if named and not own else None
            by_version.setdefault(version, []).append((bool(other), not own, tag, other))
        ours = [version for version, tags in by_version.items() if not min(tags)[0]]
        wanted = self._split(asked)[1]
        close = [each for version in nearest(wanted, ours) for each in sorted(by_version[version])]
        found = [each for each in close if not each[0]][:3]
        closest = by_version[next(iter(nearest(wanted, by_version, 1)))] if by_version else []
        return [(tag, other) for _, _, tag, other in (*found, *sorted(e for e in closest if e[0])[:2])]

    def doubt(self, tag: str, live: str | None) -> str | None:
        """A service may run another's image on purpose, which shows in the tag that it has now."""
        named, before = self._split(tag)[0], self._split(live or "")[0]
        if self._service in named:
            return None
        if others := [name for name in named if name not in before]:
            whose = f"The tag {tag} is named for {others[0]}, not {self._service}."
            return f"{whose} Check that it is the right image."
        if self._service in before:
            return (
                f"The tag {tag} does not name {self._service}, as the live {live} does. "
                "Check that it is not another service's image."
            )
        return None

    def _split(self, tag: str) -> tuple[list[str], str]:
        """The services that it names, and the rest of it. `cart-worker` does not name `cart` too."""
        words, named, rest = _WORD.findall(tag.casefold()), [], []
        while words:
            for length in range(min(len(words), MOST_WORDS), 0, -1):
                if name := self._spellings.get(tuple(words[:length])):
                    named.append(name)
                    break
            else:
                rest.append(words[0])
            words = words[length:]
        return named, ".".join(rest) if named else tag.casefold()
