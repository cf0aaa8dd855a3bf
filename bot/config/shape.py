"""Checks each key of the file where it is written, before layers are merged and values validated.

This is where a typo, a secret or a missing value is reported once, however many services inherit it.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cache, lru_cache, reduce
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel

from backends.contract import BackendKind
from backends.redaction import Redactor
from bot.config.settings import ConfigFile, Rules
from bot.config.yaml_tree import Blank, Block, Items, Place, Problem, Unreadable, bare_channel

MOST_PROBLEMS = 1000
_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
# Null lifts these limits, which a forgotten value must never do.
_LIMITS = {"channels": "any channel", "readers": "everyone", "requesters": "everyone", "only_in": "all"}
_SECRET_KEY = re.compile(r"(?i)(?:^|[_-])(?:token|password|secret|api_?key|private_key)$")
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_URL_SECRET = re.compile(r"://[^\s/:@]*:[^\s@]+@(?!sha256:)|://\S*[?&](?:password|token|api_?key)=[^&\s]")
_DROPPED = object()


@dataclass(frozen=True)
class Shape:
    """What may stand at one place in the file."""

    keys: Mapping[str, "Shape"] | None = None  # a block with these keys
    values: "Shape | None" = None  # a block with names of the user's choice
    items: "Shape | None" = None
    switch: bool = False
    nullable: bool = False
    inherited: frozenset[str] = frozenset()  # the keys that take part in merging
    elsewhere: Mapping[str, str] = field(default_factory=dict)  # keys of kinds that are not configured

    @property
    def is_block(self) -> bool:
        return self.keys is not None or self.values is not None

    def of(self, key: str) -> "Shape | None":
        return (self.keys or {}).get(key, self.values) if self.is_block else ANY

    def __or__(self, other: "Shape") -> "Shape":
        keys = None if self.keys is None and other.keys is None else dict(self.keys or {})
        for key, shape in (other.keys or {}).items():
            assert keys is not None
            keys[key] = keys[key] | shape if key in keys else shape
        return Shape(
            keys,
            self.values or other.values,
            self.items or other.items,
            self.switch or other.switch,
            self.nullable or other.nullable,
        )


ANY = Shape(nullable=True)


def shape_of(annotation: Any) -> Shape:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return _model_shape(annotation)
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return shape_of(arguments[0])
    if origin in (Union, UnionType):
        # Where text is allowed too, `no` is a word, such as Norway's code.
        return reduce(Shape.__or__, (shape_of(e) for e in arguments if e is not bool or str not in arguments))
    if origin in (dict, Mapping):
        return Shape(values=shape_of(arguments[1]))
    if origin in (tuple, list, set, frozenset):
        return Shape(items=shape_of(arguments[0]))
    return Shape(switch=annotation is bool, nullable=annotation in (NoneType, Any))


@cache
def _model_shape(model: type[BaseModel]) -> Shape:
    return Shape({info.alias or name: shape_of(info.annotation) for name, info in model.model_fields.items()})


def service_shape(kinds: Iterable[BackendKind]) -> Shape:
    return reduce(Shape.__or__, (shape_of(kind.placement) for kind in kinds), shape_of(Rules))


def file_shape(backends: Mapping[str, BackendKind | None], kinds: Mapping[str, BackendKind]) -> Shape:
    """The whole file, for these backends. One of an unknown kind might be of any."""
    used = [kind for kind in backends.values() if kind]
    service = service_shape(used if used and len(used) == len(backends) else kinds.values()).keys or {}
    elsewhere = {key: name for name, kind in kinds.items() for key in shape_of(kind.placement).keys or ()}

    def layer(own: Shape | None, **nested: Shape) -> Shape:
        keys = {**service, **((own and own.keys) or {}), **nested}
        return Shape(keys, inherited=frozenset(service), elsewhere=elsewhere)

    top = dict(shape_of(ConfigFile).keys or {})
    top["backends"] = Shape(
        {
            name: Shape({"kind": Shape()}) | shape_of(kind.settings) if kind else Shape(values=ANY)
            for name, kind in backends.items()
        }
    )
    top["defaults"] = layer(None)
    top["environments"] = Shape(values=layer(top["environments"].values))
    top["services"] = Shape(values=layer(top["services"].values, environments=Shape(values=layer(None))))
    return Shape(top)


def suggest(word: str, known: Iterable[str]) -> str:
    """A remedy for a word that is not one of `known`."""
    names = sorted(known)
    spelled = {name.casefold(): name for name in names}
    if close := get_close_matches(word.casefold().replace("-", "_")[:100], spelled, 1, 0.6):
        return f"Did you mean `{spelled[close[0]]}`?"
    return f"Use one of: {', '.join(names[:30])}" if names else "Remove it"


class Tidier:
    """Copies the file's tree with blanks, switches and lone list items settled, and faults left out."""

    def __init__(self, problems: list[Problem]) -> None:
        self._problems = problems

    def block(self, block: Block, shape: Shape, path: str = "", merged: bool = False) -> Block:
        tidy = Block()
        for key, value in block.items():
            if not path and key.startswith(("x-", ".")):
                continue  # a home for anchors
            place = block.places[key].under(path, key)
            inner, merges = shape.of(key), merged or key in shape.inherited
            if inner is None:
                value = self._report(place, _unknown(key, shape))
            elif isinstance(value, Blank) or value is None:
                named = shape.keys is None or path == "backends"
                if named and inner.is_block and not inner.nullable:
                    value = Block()
                elif isinstance(value, Blank) and (fault := _blank_fault(key, value, inner)):
                    value = self._report(place, fault)
                elif inner.nullable or (merges and value is None):
                    value = None
                else:
                    continue
            else:
                value = self._value(key, value, inner, place, merges)
            if value is _DROPPED:
                tidy.spoiled = True
            else:
                tidy.put(key, value, place)
        return tidy

    def _value(self, key: str, value: Any, shape: Shape, place: Place, merged: bool) -> Any:
        if isinstance(value, str) and shape.switch and value.lower() in _SWITCHES:
            return _SWITCHES[value.lower()]
        if isinstance(value, Items):
            return self._items(key, value, shape.items or ANY, place.path)
        if shape.items and not shape.is_block:
            one = self._value(key, value, shape.items, place, False)
            if one is _DROPPED:
                return one
            items = Items()
            items.put(one, place)
            return items
        if isinstance(value, Block):
            return self.block(value, shape, place.path, merged)
        if fault := self._secret_fault(key, value):
            return self._report(place, fault)
        return value

    def _items(self, key: str, items: Items, shape: Shape, path: str) -> Any:
        tidy = Items()
        for index, value in enumerate(items):
            place = items.places[index].under(path, index)
            if isinstance(value, Blank) and value.swallowed:
                self._report(place, bare_channel(value.swallowed))
            elif isinstance(value, Blank) or value is None:
                self._report(place, "is an empty entry. Fill it in or remove it")
            elif (value := self._value(key, value, shape, place, False)) is not _DROPPED:
                tidy.put(value, place)
        return tidy if len(tidy) == len(items) else _DROPPED

    def _secret_fault(self, key: str, value: str) -> str | None:
        if key.endswith("_env") and (not _VARIABLE.fullmatch(value) or _is_secret(value)):
            return "must name an environment variable, such as MY_TOKEN. Give the name alone, not its value"
        if key == "patterns" or not _is_secret(value):
            return None
        if key == "database":
            return "holds a password. Put the whole URL in HANDRAIL_DATABASE_URL, and remove it here"
        return "holds a secret. Remove it, and name an environment variable in the block's `_env` key"

    def _report(self, place: Place, message: str) -> object:
        if len(self._problems) >= MOST_PROBLEMS:
            raise Unreadable(
                place, f"The file has over {MOST_PROBLEMS} problems, so I stopped here. Fix those first"
            )
        self._problems.append(Problem(place, message))
        return _DROPPED


@lru_cache(maxsize=50_000)  # so that a reload judges only what is new
def _is_secret(value: str) -> bool:
    if len(value) < 12:
        return False
    # Without its labels, so that `http://auth:9090` and `up{token="x"}` are judged by shape alone.
    words = re.sub(r"[:=]", ";", value)
    return bool(_URL_SECRET.search(value)) or Redactor(guesses=False)(words) != words


def _blank_fault(key: str, blank: Blank, shape: Shape) -> str | None:
    if shape.is_block:
        return None
    if blank.swallowed:
        return bare_channel(blank.swallowed)
    if key in _LIMITS:
        return f"has no value. List the entries, or write `null` for {_LIMITS[key]}"
    return None if shape.nullable or shape.items else "has no value. Give one, or remove the key"


def _unknown(key: str, shape: Shape) -> str:
    known = shape.keys or {}
    if _SECRET_KEY.search(key):
        instead = get_close_matches(f"{key}_env", [name for name in known if name.endswith("_env")], 1, 0)
        where = f"and name it in `{instead[0]}`" if instead else "such as SLACK_BOT_TOKEN"
        return f"would be a secret in the config. Put it in an environment variable, {where}"
    if key in shape.elsewhere:
        return f"is a key of {shape.elsewhere[key]} backends, and none is configured. Add one, or remove it"
    if ":" in key:
        return f"is read as one word. Put a space after the colon: `{key.partition(':')[0]}: …`"
    if re.search(r"[\xa0\u2000-\u200b\u3000]", key):
        return "holds a non-breaking or invisible space. Type it again with plain spaces"
    if not shape.inherited and {"services", "defaults"} <= set(known) and key in Rules.model_fields:
        return "is a service key. Indent it under `defaults`, an environment or a service"
    return f"is not a known key. {suggest(key, known)}"
