"""Changes one value in a YAML file and leaves every other byte alone.

The parser is used only to find positions. After each splice the text is parsed again and must mean
what it meant before, but for that value. Anything else is refused rather than committed.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import yaml
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode

from backends.contract import Refused
from backends.limits import TooMuch, check_yaml, too_much_yaml

Keys = tuple[str | int, ...]  # the first is the document's number in the file
MOST_VALUES = 200_000
_PROPERTIES = re.compile(r"(?:[&!]\S*(?:\s+|$))*")
_SAFE_PLAIN = re.compile(r"[A-Za-z][\w./@+-]*(?::[\w./@+-]+)*|\d+\.\d+\.\d[\w.@:+-]*|\d+(?:[KMGT]i|m)")
_NOT_TEXT = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}  # Helm reads YAML 1.1


class Document:
    """Scalars read as text, and null as None."""

    def __init__(self, text: str, name: str) -> None:
        self.name = name
        self._mark = "\ufeff" if text.startswith("\ufeff") else ""
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._load(text.removeprefix("\ufeff"))

    @property
    def text(self) -> str:
        return self._mark + self._text

    def _load(self, text: str) -> None:
        try:
            with suppress(yaml.YAMLError):  # libyaml is far quicker, but refuses some of YAML 1.2.
                check_yaml(text, MOST_VALUES)
            self._roots = list(YAML(typ="safe", pure=True).compose_all(text))
            self.data: list[Any] = _plain(self._roots)
        except (TooMuch, RecursionError) as error:
            excess = error if isinstance(error, TooMuch) else too_much_yaml(MOST_VALUES)
            raise Refused(
                f"{self.name} {excess}. Keep the image and the replica count in a simpler file."
            ) from None
        except (YAMLError, AssertionError, ValueError) as error:  # ruamel asserts on an unknown %YAML version
            mark = getattr(error, "problem_mark", None)
            where = f" at line {mark.line + 1}" if mark else ""
            raise Refused(f"{self.name} is not plain YAML{where}. Fix it, or check `git.path`.") from None
        self._text = text

    def get(self, keys: Keys) -> Any:
        value: Any = self.data
        for key in keys:
            if not _holds(value, key):
                return None
            value = value[key]
        return value

    def has(self, keys: Keys) -> bool:
        return _holds(self.get(keys[:-1]), keys[-1])

    def set(self, keys: Keys, value: Any) -> None:
        """Missing blocks are made on the way, and a list's next index appends."""
        if self.get(keys) == _as_read(value):
            return None
        depth, key_node, node = self._descend(keys)
        for key in reversed(keys[depth:]):
            value = [value] if isinstance(key, int) else {key: value}
        if isinstance(node, ScalarNode) and not isinstance(value, dict | list):
            # Aliases of this very value follow it, which is what its anchor is for.
            expected = _plain(self._roots, {id(node): _as_read(value)} if node.anchor else {})
            _put(expected, keys, _as_read(value))
            return self._splice(*self._scalar(node, value), expected, keys)
        expected, now = _plain(self._roots), self.get(keys[:depth])
        if type(now) is type(value) and depth < len(keys):
            _put(
                expected,
                keys[:depth],
                now + _as_read(value) if isinstance(now, list) else now | _as_read(value),
            )
            return self._splice(*self._addition(node, value), expected, keys)
        if now is not None or key_node is None:
            raise self._refusal(keys, "is not the kind of value that Handrail writes")
        _put(expected, keys[:depth], _as_read(value))
        start, end, text = self._scalar(node, value)
        if not node.value and not self._descend(keys[: depth - 1])[2].flow_style:
            start = end = self._line_end(start)
            text = self._lines(_block(value), key_node.start_mark.column + 2)
        return self._splice(start, end, text, expected, keys)

    def remove(self, keys: Keys) -> None:
        if not self.has(keys):
            return
        depth, key_node, node = self._descend(keys)
        if depth < len(keys):
            raise self._refusal(keys, "is shared through a YAML anchor")
        parent, expected = self._descend(keys[:-1])[2], _plain(self._roots)
        _put(expected, keys[:-1], {k: v for k, v in self.get(keys[:-1]).items() if k != keys[-1]})
        start, end = key_node.start_mark.index, self._end(node)
        pairs, at = parent.value, [key for key, _ in parent.value].index(key_node)
        if at == 0 and pairs[1:]:  # it may share its line with a list's dash
            end = pairs[1][0].start_mark.index
        elif parent.flow_style:
            start = self._end(pairs[at - 1][1])
        else:
            start = self._text.rfind(self._newline, 0, start)
            end = self._line_end(end)
        self._splice(start, end, "", expected, keys)

    def _descend(self, keys: Keys) -> tuple[int, Any, Any]:
        """How many of the keys are written in the file, with the last one's key and value."""
        if not self._roots:
            raise Refused(f"{self.name} is empty. Check `git.path`.")
        key_node, node = None, self._roots[int(keys[0])]
        for depth, key in enumerate(keys[1:], 1):
            found = None
            if isinstance(node, MappingNode):
                found = next(((k, v) for k, v in reversed(node.value) if k.value == key), None)
            elif isinstance(node, SequenceNode) and isinstance(key, int) and key < len(node.value):
                found = None, node.value[key]
            if not found:
                return depth, key_node, node
            if found[1].start_mark.index < (found[0] or node).start_mark.index:
                raise self._refusal(keys, "is shared through a YAML anchor")
            key_node, node = found
        return len(keys), key_node, node

    def _scalar(self, node: Any, value: Any) -> tuple[int, int, str]:
        start, end = node.start_mark.index, node.end_mark.index
        if not node.value and not node.style:
            at = self._end(node)
            return at, at, " " + _inline(value)
        properties = _PROPERTIES.match(self._text, start, end)
        start = properties.end() if properties else start
        if node.style in ("'", '"') and not isinstance(value, dict | list):
            quoted = (
                json.dumps(str(value)) if node.style == '"' else "'{}'".format(str(value).replace("'", "''"))
            )
            return start, end, quoted
        if node.style:  # a folded or literal block, whose end takes in the line break
            end = self._end(node)
        return start, end, _inline(value)

    def _addition(self, node: Any, value: Any) -> tuple[int, int, str]:
        if node.flow_style:
            text = _inline(value, json_keys=self._text.lstrip().startswith("{"))[1:-1]
            at = self._end(_last(node)) if node.value else node.end_mark.index - 1
            return at, at, (", " if node.value else "") + text
        first = node.value[0][0] if isinstance(node, MappingNode) else node.value[0]
        column = first.start_mark.column
        if isinstance(node, SequenceNode):
            dash = self._text.rfind("-", 0, first.start_mark.index)
            column = dash - self._text.rfind("\n", 0, dash) - 1
        at = self._line_end(self._end(node))
        # Comments below a block are often its entries, switched off. A new list entry joins the live ones.
        least = column if isinstance(node, MappingNode) else column + 1
        blank = r"(?:[ \t]*\r?\n)*" if node in self._roots else ""
        comments = re.compile(rf"(?:\r?\n{blank} {{{least},}}#[^\r\n]*)*").match(self._text, at)
        at = comments.end() if comments else at
        return at, at, self._lines(_block(value), column)

    def _end(self, node: Any, floor: int = 0) -> int:
        """Just past the node's last character. The parser's own mark runs on over comments."""
        if node.start_mark.index < floor:  # an alias, whose marks are its anchor's
            alias = re.compile(r"\*[^\s,\]}]+").search(self._text, floor)
            return alias.end() if alias else floor
        if not isinstance(node, ScalarNode) and not node.flow_style:
            last = node.value[-1][0] if isinstance(node, MappingNode) else node
            return self._end(_last(node), last.start_mark.index)
        end: int = node.end_mark.index
        if isinstance(node, ScalarNode) and not node.value and not node.style:
            # An empty value is marked at its colon or at the next token, so go by its key.
            key = next((key for key, value in _pairs(self._roots) if value is node), None)
            return self._text.find(":", key.end_mark.index) + 1 if key else end
        return len(self._text[:end].rstrip())

    def _line_end(self, index: int) -> int:
        found = re.compile(r"\r?\n").search(self._text, index)
        return found.start() if found else len(self._text)

    def _lines(self, lines: list[str], column: int) -> str:
        return "".join(self._newline + " " * column + line for line in lines)

    def _splice(self, start: int, end: int, text: str, expected: list[Any], keys: Keys) -> None:
        before = self._text
        try:
            self._load(before[:start] + text + before[end:])
        except Refused:
            self.data = []
        if self.data != expected:
            self._load(before)
            raise self._refusal(
                keys, "cannot be changed without changing something else, as when it is shared"
            )

    def _refusal(self, keys: Keys, why: str) -> Refused:
        path = ".".join(map(str, keys[1:]))
        return Refused(f"{path} in {self.name} {why}. Write it out there as a value of its own.")


def _holds(value: Any, key: str | int) -> bool:
    return key in value if isinstance(value, dict) else isinstance(value, list) and key in range(len(value))


def _last(node: Any) -> Any:
    return node.value[-1][1] if isinstance(node, MappingNode) else node.value[-1]


def _pairs(nodes: list[Any]) -> Iterator[tuple[Any, Any]]:
    for node in nodes:
        if isinstance(node, MappingNode):
            yield from node.value
            yield from _pairs([value for _, value in node.value])
        elif isinstance(node, SequenceNode):
            yield from _pairs(node.value)


def _plain(roots: list[Any], replaced: dict[int, str] | None = None) -> list[Any]:
    """Aliases are copied, so that changing one place in the result changes no other."""
    count = 0

    def read(node: Any) -> Any:
        nonlocal count
        if (count := count + 1) > MOST_VALUES:
            raise too_much_yaml(MOST_VALUES)
        if isinstance(node, SequenceNode):
            return [read(item) for item in node.value]
        if isinstance(node, ScalarNode):
            value = None if str(node.tag).endswith(":null") else node.value
            return (replaced or {}).get(id(node), value)
        block = {str(read(key)): read(value) for key, value in node.value}
        merged = block.pop("<<", [])
        for source in merged if isinstance(merged, list) else [merged]:
            block = (source if isinstance(source, dict) else {}) | block
        return block

    return [read(root) for root in roots]


def _put(data: Any, keys: Keys, value: Any) -> None:
    for key in keys[:-1]:
        data = data[key]
    data[keys[-1]] = value


def _as_read(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_read(inner) for key, inner in value.items()}
    if isinstance(value, bool):
        return json.dumps(value)
    return [_as_read(inner) for inner in value] if isinstance(value, list) else str(value)


def _inline(value: Any, *, json_keys: bool = False) -> str:
    if json_keys or isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, dict | list):
        return _flow(value)
    plain = isinstance(value, int) or (_SAFE_PLAIN.fullmatch(value) and value.lower() not in _NOT_TEXT)
    return str(value) if plain else json.dumps(value)


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_flow(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    return json.dumps(value) if ":" in str(value) else _inline(value)


def _block(value: Any) -> list[str]:
    lines = []
    if isinstance(value, list):
        for item in value:
            lines += [("  " if number else "- ") + line for number, line in enumerate(_block(item))]
        return lines
    for key, inner in value.items():
        if isinstance(inner, dict | list):
            lines += [f"{key}:", *(f"  {line}" for line in _block(inner))]
        else:
            lines.append(f"{key}: {_inline(inner)}")
    return lines
