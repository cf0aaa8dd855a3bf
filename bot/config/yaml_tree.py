"""Turns the bytes of a config file into blocks and lists that remember where each entry was written.

Scalars stay text. Only a key's type can say whether `007` or `no` is a name, a number or a switch.
"""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple

import yaml
from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import ReaderError

# Both count what aliases stand for, since those can make a short file very deep or very large.
DEEPEST = 30
MOST_VALUES = 300_000
_LONGEST_HINT = 500  # characters of a line that are searched for a likely slip
_NULLS = frozenset({"null", "Null", "NULL", "~"})
_CORE_TAG = "tag:yaml.org,2002:"
_BARE_CHANNEL = re.compile(r"(?:[\[,:]|^\s*-)\s*(#[\w-]+)")
_LINE_BREAK = re.compile(r"\r\n?")


class Place(NamedTuple):
    line: int
    column: int = 0
    path: str = ""

    def under(self, parent: str, key: str | int) -> "Place":
        step = f"[{key}]" if isinstance(key, int) else f".{key}" if parent else key
        return Place(self.line, self.column, parent + step)


@dataclass(frozen=True)
class Problem:
    place: Place
    message: str  # the cause, then the remedy


class Unreadable(Exception):
    def __init__(self, place: Place, message: str) -> None:
        super().__init__(message)
        self.problem = Problem(place, message)


@dataclass(frozen=True)
class Blank:
    """A key with nothing after it, which is not always meant as `null`."""

    swallowed: str | None = None  # the `#ops` that YAML took for a comment


class Block(dict[str, Any]):
    def __init__(self) -> None:
        self.places: dict[str, Place] = {}
        self.spoiled = False  # an entry was reported and left out, so what it lacks is no news

    def put(self, key: str, value: Any, place: Place) -> None:
        self[key] = value
        self.places[key] = place


class Items(list[Any]):
    def __init__(self) -> None:
        self.places: list[Place] = []

    def put(self, value: Any, place: Place) -> None:
        self.append(value)
        self.places.append(place)


def decode(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encoding = "utf-32"
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif b"\0" in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    else:
        encoding = "utf-8"
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        if encoding == "utf-8":
            # Old Windows editors save accents this way. In a comment they can do no harm.
            text = data.decode("utf-8", "replace")
            lines = text.split("\n")
            bad = [n for n, words in enumerate(lines, 1) if "\ufffd" in re.split(r"(?:^|\s)#", words)[0]]
            if not bad:
                return text
            line = bad[0]
        raise Unreadable(
            Place(line), f"This is not {encoding.upper()} text. Save the file as UTF-8"
        ) from None


def read(text: str, problems: list[Problem]) -> Any:
    """The file's one document. Duplicate keys go to `problems`; broken YAML raises `Unreadable`."""
    text = _LINE_BREAK.sub("\n", text.replace("\ufeff", "")).rstrip("\x1a")
    if "\t" in text:  # YAML allows these tabs, and ruamel does not
        text = re.sub(r"(?m)(?<=:)[ \t]+|(?<![ \t])[ \t]+(?=#|$)", lambda run: " " * len(run[0]), text)
    lines = text.split("\n")
    # libyaml is twenty times as fast, but refuses some of YAML 1.2, and says less about a fault.
    with suppress(yaml.YAMLError, ValueError):
        found: list[Problem] = []
        document = _Builder(yaml.parse(text, yaml.CSafeLoader), yaml.events, lines, found).document()
        problems += found
        return document
    try:
        return _Builder(YAML(typ="safe").parse(text), events, lines, problems).document()
    except MarkedYAMLError as error:
        raise _syntax(error, lines) from None
    except ReaderError as error:
        place = Place(text.count("\n", 0, error.position) + 1)
        raise Unreadable(place, "There is a control character here. Remove it") from None
    except (YAMLError, AssertionError, ValueError):  # ruamel asserts on an unknown %YAML version
        raise Unreadable(Place(1), "This is not valid YAML. Check its directives and escapes") from None


def bare_channel(name: str) -> str:
    return f'YAML reads an unquoted {name} as a comment, which leaves no value. Write "{name}" in quotes'


def _syntax(error: MarkedYAMLError, lines: list[str]) -> Unreadable:
    marks = [mark for mark in (error.problem_mark, error.context_mark) if mark]
    numbers = [min(mark.line, len(lines) - 1) for mark in marks] or [0]
    context = error.context or ""
    if "flow" in context or "quoted" in context or "simple key" in context:
        numbers.reverse()  # the fault is where the bracket or quote opened, not where YAML gave up
    for number, line in enumerate(lines[: max(numbers) + 1] if "flow" in context else ()):
        code = line.partition("#")[0]
        still_open = code.count("[") + code.count("{") > code.count("]") + code.count("}")
        if still_open and (found := _BARE_CHANNEL.search(line)):
            return Unreadable(Place(number + 1), bare_channel(found[1]))
    for number in (*numbers, max(0, numbers[0] - 1)):
        line, place = lines[number], Place(number + 1)
        if re.match(r"<{7}|={7}|>{7}", line):
            return Unreadable(place, "This is a merge conflict's marker. Resolve the conflict")
        if "\t" in line and "'\\t'" in (error.problem or ""):
            return Unreadable(place, "YAML does not allow a tab here. Use spaces")
        if re.search(r"(?:^ *|:)[\xa0\u2000-\u200b\u3000]", line):
            return Unreadable(place, "This line has a non-breaking or invisible space. Use plain spaces")
        if line.startswith("```"):
            return Unreadable(place, "This is a Markdown fence, which is not part of the config. Remove it")
    if "'@'" in (error.problem or ""):
        remedy = "Give people and groups by their Slack ids, such as U0123456789, and quote other values"
    elif "flow" in context:
        remedy = "Close the bracket, and quote any value that holds one of , [ ] { } #"
    elif "quoted" in context:
        remedy = "Close the quote, and use single quotes around backslashes"
    else:
        remedy = "Check the indentation and the colons, and quote any value that holds `: `"
    return Unreadable(Place(numbers[0] + 1), f"This is not valid YAML: {error.problem}. {remedy}")


class _Builder:
    def __init__(
        self, stream: Iterator[Any], kinds: ModuleType, lines: list[str], problems: list[Problem]
    ) -> None:
        self._stream, self._kinds = stream, kinds
        self._lines = lines
        self._problems = problems
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # each with its count of values and of levels
        self._values = self._deepest = 0

    def document(self) -> Any:
        found = None
        for event in self._stream:
            if isinstance(event, self._kinds.NodeEvent):
                value = self._node(event, "", 0)
                if value is None or isinstance(value, Blank):
                    continue
                if found is not None:
                    raise Unreadable(_place(event), "A second document starts here. Remove the `---` above")
                found = value
        return found

    def _node(self, event: Any, path: str, depth: int, line: int | None = None) -> Any:
        if isinstance(event, self._kinds.AliasEvent):
            if event.anchor not in self._anchors:
                message = f"*{event.anchor} names no finished anchor. Define &{event.anchor} above it"
                raise Unreadable(_place(event, path), message)
            found, values, levels = self._anchors[event.anchor]
            self._count(event, values, depth + levels)
            return found
        values, deepest, self._deepest = self._values, self._deepest, 0
        # A long text weighs more, or one alias of it after another would fill the memory.
        self._count(event, 1 + len(getattr(event, "value", "")) // 100, depth)
        tag = str(event.tag or "")
        if tag not in ("", "!") and not tag.startswith(_CORE_TAG):
            raise Unreadable(_place(event, path), f"The tag {tag} is not supported. Write the value itself")
        value: Any
        if isinstance(event, self._kinds.ScalarEvent):
            value = self._scalar(event, tag, event.start_mark.line if line is None else line)
        elif isinstance(event, self._kinds.MappingStartEvent):
            value = self._block(path, depth + 1)
        else:
            value = self._items(event, path, depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._values - values, self._deepest - depth
        self._deepest = max(self._deepest, deepest)
        return value

    def _count(self, event: Any, values: int, depth: int) -> None:
        self._values, self._deepest = self._values + values, max(self._deepest, depth)
        if depth > DEEPEST:
            message = f"This is nested over {DEEPEST} levels deep. Check the brackets and the aliases"
            raise Unreadable(_place(event), message)
        if self._values > 2 * MOST_VALUES:  # each has a key
            raise Unreadable(_place(event), f"The file expands to over {MOST_VALUES:,} values. Shorten it")

    def _scalar(self, event: Any, tag: str, line: int) -> Any:
        if tag == _CORE_TAG + "null":
            return None
        if event.style or tag == _CORE_TAG + "str":
            return str(event.value).strip("\n")
        if not event.value:
            found = _BARE_CHANNEL.search(self._lines[min(line, len(self._lines) - 1)], 0, _LONGEST_HINT)
            return Blank(found[1] if found else None)
        return None if event.value in _NULLS else event.value

    def _items(self, start: Any, path: str, depth: int) -> Items:
        items = Items()
        while not isinstance(event := next(self._stream), self._kinds.SequenceEndEvent):
            items.put(self._node(event, f"{path}[{len(items)}]", depth), _place(event))
        if start.flow_style:  # a list over several lines is still valid with its `#ops` gone
            filled = {place.line for place in items.places}
            for number in range(start.start_mark.line, event.start_mark.line):
                if found := re.search(r"(?:^|\[|,)\s*(#[\w-]+)\s*(,|$)", self._lines[number]):
                    alone = number + 1 not in filled
                    if path.endswith("channels") and (alone or found[2]):
                        items.put(Blank(found[1]), Place(number + 1))
        return items

    def _block(self, path: str, depth: int) -> Block:
        block, merged = Block(), []
        while not isinstance(event := next(self._stream), self._kinds.MappingEndEvent):
            key = self._node(event, path, depth)
            if isinstance(event, self._kinds.ScalarEvent):
                key = event.value
            if not isinstance(key, str):
                message = "A key must be plain text. Quote it, or fill in the template that it comes from"
                raise Unreadable(_place(event, path), message)
            place = _place(event).under(path, key)
            value = self._node(next(self._stream), place.path, depth, event.start_mark.line)
            if key == "<<":
                merged += [(each, place) for each in (value if isinstance(value, Items) else [value])]
            elif key in block:
                message = f"is set twice, first on line {block.places[key].line}. Keep one, or merge them"
                self._problems.append(Problem(place, message))
            else:
                block.put(key, value, place)
        for source, place in merged:
            if not isinstance(source, Block):
                raise Unreadable(place, "can merge only blocks. Point it at one, such as `<<: *common`")
            for key, value in source.items():
                if key not in block:
                    block.put(key, value, source.places[key])
        return block


def _place(event: Any, path: str = "") -> Place:
    return Place(event.start_mark.line + 1, event.start_mark.column, path)
