"""Checks that each name means one thing, and that groups and pipelines list names that exist."""

from collections.abc import Iterator

from bot.config.shape import suggest
from bot.config.yaml_tree import Block, Items, Place, Problem
from bot.domain.calls import MOST_MEMBERS

_NOUNS = {"services": "a service", "environments": "an environment"}


def blocks(parent: Block, key: str) -> dict[str, Block]:
    """The named blocks under a key. Anything of another form is reported by the file's model."""
    found = parent.get(key)
    return {k: v for k, v in found.items() if isinstance(v, Block)} if isinstance(found, Block) else {}


def texts(parent: Block, key: str) -> list[tuple[str, Place]]:
    found = parent.get(key)
    return _listed(found, parent.places[key]) if isinstance(found, Items) else []


def _listed(value: object, place: Place) -> list[tuple[str, Place]]:
    if isinstance(value, Items):
        return [pair for each in zip(value, value.places, strict=True) for pair in _listed(*each)]
    return [(value, place)] if isinstance(value, str) else []


def problems(tree: Block) -> Iterator[Problem]:
    yield from _taken(tree, ("environments", "pipelines"))
    yield from _taken(tree, ("services", "groups"))
    # In a sentence, either kind of name can stand anywhere.
    yield from _taken(tree, ("environments", "groups"), blamed="groups")
    yield from _taken(tree, ("services", "groups", "pipelines"), blamed="pipelines")
    for section, key, members in (("groups", "services", "services"), ("pipelines", "waves", "environments")):
        for block in blocks(tree, section).values():
            yield from _members(tree, texts(block, key), members)


def _taken(tree: Block, sections: tuple[str, ...], blamed: str | None = None) -> Iterator[Problem]:
    owners: dict[str, tuple[str, str]] = {}
    for section in sections:
        found = blocks(tree, section)
        words = [(name, tree[section].places[name], name) for name in found]
        words += [(*alias, name) for name, block in found.items() for alias in texts(block, "aliases")]
        for word, place, name in words:
            home, owner = owners.setdefault(word.casefold(), (section, name))
            if (home, owner) != (section, name) and (blamed is None or home != section == blamed):
                what = owner if home == section else f"the {home.removesuffix('s')} {owner}"
                yield Problem(place, f'"{word}" already means {what}, in any case. Choose another word')


def _members(tree: Block, listed: list[tuple[str, Place]], section: str) -> Iterator[Problem]:
    for at, (name, place) in enumerate(listed):
        if problem := unknown(tree, section, name):
            yield Problem(place, problem)
        elif name in (earlier for earlier, _ in listed[:at]):
            yield Problem(place, f'"{name}" is listed twice. Keep one')
        if at == MOST_MEMBERS:
            yield Problem(place, f"is one more than the {MOST_MEMBERS} that a card can hold. Split the list")
            return


def unknown(tree: Block, section: str, name: str) -> str | None:
    known = blocks(tree, section)
    if name in known or not known:
        return None
    if meant := [real for real, block in known.items() if name in dict(texts(block, "aliases"))]:
        return f'"{name}" is an alias, which works only in chat. Write `{meant[0]}`'
    return f'"{name}" is not {_NOUNS[section]}. {suggest(name, known)}'
