"""Words, names and free text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator, Field, GetJsonSchemaHandler
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema

from bot.actions.slots.base import Command, Slot, Unfinished
from bot.domain.doubts import Doubt, choice

WHICH_POD = "which"  # in place of a pod's name: the person is to choose one


@dataclass(frozen=True, kw_only=True)
class Text(Slot):
    """One word, or several in quotes."""

    sample: str | None = '"text"'

    longest = 200

    def find(self, words: Sequence[str]) -> int | None:
        """Any word would fit, so it must follow its keyword and have a plain end."""
        at = None if self.bare else super().find(words)
        return at if at is not None and (at == len(words) - 1 or " " in words[at]) else None

    def from_form(self, answer: str) -> str:
        return self.spell(f'"{answer}"')


@dataclass(frozen=True, kw_only=True)
class Filter(Text):
    description: str = "Literal text to find, in any case"
    keywords: tuple[str, ...] = ("filter",)
    sample: str | None = '"timeout"'
    hint: str = "text to find in the logs"


@dataclass(frozen=True, kw_only=True)
class AlertName(Text):
    typed_as_is = False

    @staticmethod
    def looks_like_one(word: str) -> bool:
        return bool(
            re.fullmatch(r"[A-Z][A-Za-z0-9]*[a-z][A-Z0-9][A-Za-z0-9]*|[A-Z]{2,}[a-z]{2,}[A-Za-z0-9]*", word)
        )

    def parse_bare(self, command: Command, word: str) -> str | None:
        return word if command.has_service and self.looks_like_one(word) else None


@dataclass(frozen=True, kw_only=True)
class Reason(Slot):
    """The rest of the command. In a field named `reason`, the card shows it."""

    keywords: tuple[str, ...] = ("because", "reason")
    sample: str | None = None

    longest = 500
    typed_as_is = False

    def summary(self, value: object) -> str:
        return ""

    @staticmethod
    def without_opening(words: str) -> str:
        """Without the words that bring it in, since it is shown after a label."""
        return re.sub(r"^(?:because(?: of)?|due to|reason:?)\s+", "", words, flags=re.IGNORECASE)

    def parse(self, command: Command, keyword: str) -> str | None:
        reason = self.without_opening(f"{keyword} {rest}") if (rest := command.take_rest()) else ""
        # "…because it broke in staging" says where, and only reading it as a sentence finds that.
        placed = any(map(command.catalogue.environment, re.findall(r"\w(?:[\w.-]*\w)?", reason)))
        return None if placed else reason or None


@dataclass(frozen=True, kw_only=True)
class Choice(Slot):
    """One of a few fixed words."""

    options: tuple[str, ...]

    def __post_init__(self) -> None:
        if isinstance(self.options, str) or not self.options:
            raise TypeError("the options of a Choice are a tuple of one or more words")

    def constrained(self, annotation: Any) -> Any:
        return Annotated[annotation, AfterValidator(self._checked)]

    def __get_pydantic_json_schema__(
        self, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        return super().__get_pydantic_json_schema__(schema, handler) | {"enum": list(self.options)}

    def _checked(self, value: str | None) -> str | None:
        if value is not None and value not in self.options:
            raise ValueError(f"it is not one of {', '.join(self.options)}")
        return value

    def read(self, word: str) -> str | None:
        return next((option for option in self.options if option.casefold() == word.casefold()), None)

    @property
    def usage(self) -> str:
        spelled = self.spell(f"({' | '.join(self.options)})")
        return spelled if self.needed else f"[{spelled}]"

    def ask(self, call: Unfinished) -> Doubt | None:
        doubt = super().ask(call)
        return doubt and choice(self.name, doubt.text, self.options)


@dataclass(frozen=True, kw_only=True)
class Instance(Slot):
    """The name of one pod, or of whatever the platform runs."""

    sample: str | None = "checkout-7f95b975b8-9qz74"

    pattern = r"[a-z0-9][a-z0-9.]*(-[a-z0-9.]+)+"
    longest = 253


@dataclass(frozen=True, kw_only=True)
class Pod(Instance):
    """An instance whose name is enough, with no keyword and no service."""

    description: str = "Only this one pod, by its name. The service may then be left out"
    keywords: tuple[str, ...] = ("instance", "pod")
    hint: str = "a pod's name"

    pattern = r"([\w.-]+/)?[a-z0-9][a-z0-9.-]*"  # the logs of a group put the service first
    typed_as_is = False

    def constrained(self, annotation: Any) -> Any:
        return Annotated[annotation, Field(max_length=self.longest), AfterValidator(self._checked)]

    def _checked(self, value: str | None) -> str | None:
        if value is not None and not re.fullmatch(self.pattern, value):
            raise ValueError("it is not the name of a pod")
        return value

    def read(self, word: str) -> object | None:
        return super().read(word.removesuffix("†"))  # logs mark a crashed container's lines so

    def parse(self, command: Command, keyword: str) -> Doubt | object | None:
        following = next(iter(command.peek()), "in")
        if following in ("in", "on"):
            return WHICH_POD
        plain = following.isalpha() and not self.looks_like_an_end(following)
        return None if plain or command.catalogue.service(following) else self.read(command.take())

    def summary(self, value: object) -> str:
        return "(one pod)" if value == WHICH_POD else self.spell(value)

    @staticmethod
    def looks_like_an_end(word: str) -> bool:
        """It could be the five generated characters by which logs name a pod."""
        ending = r"(?=.*[a-z])((?=.*[0-9])[0-9a-f]{5}|[b-df-hj-np-tv-xz0-9]{5})"
        return bool(re.fullmatch(rf"([\w.-]+/)?{ending}†?", word))

    @staticmethod
    def looks_like_one(word: str) -> bool:
        """It ends in an ordinal, or in the five characters that are generated for it."""
        return bool(
            re.fullmatch(r"[a-z][a-z0-9.-]*-([0-9]{1,3}|(?=.*[0-9])[a-z0-9]{5}|[^\Waeiouy]{5})", word)
        )

    def parse_bare(self, command: Command, word: str) -> str | None:
        short = (command.has_service or "/" in word) and self.looks_like_an_end(word)
        return word.removesuffix("†") if short or self.looks_like_one(word) else None


@dataclass(frozen=True, kw_only=True)
class Flag(Slot):
    """It is true when the command begins with `verb` instead of the action's name."""

    verb: str
    sample: str | None = None

    typed_as_is = False

    def read(self, word: str) -> None:
        return None

    def summary(self, value: object) -> str:
        return ""

    def parse(self, command: Command, keyword: str) -> bool:
        return True

    def from_form(self, answer: str) -> str:
        return answer


@dataclass(frozen=True, kw_only=True)
class Setting(Slot):
    """`NAME=value`, as typed."""

    bare: bool = True
    sample: str | None = "NAME=value"

    pattern = r"[A-Za-z_][A-Za-z0-9_.-]*=.*"
    longest = 300
