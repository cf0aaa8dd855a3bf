"""Names and values, typed as `NAME=value`."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, GetJsonSchemaHandler
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema

from bot.actions.slots.base import Command, Slot, Unfinished, as_text
from bot.domain.doubts import Doubt, choice

NAME = r"[A-Za-z_][A-Za-z0-9_.-]{0,127}"
MOST_PARAMETERS = 10


def pair(word: str) -> tuple[str, str] | None:
    found = re.fullmatch(rf"({NAME})=(.+)", word)
    return (found[1], found[2].strip("\"'")) if found else None


@dataclass(frozen=True, kw_only=True)
class SettingName(Slot):
    description: str = "Of an env variable or a config key, such as NEW_CART"
    bare: bool = True
    sample: str | None = "NAME=value"
    hint: str = "NAME=value"

    pattern = NAME
    typed_as_is = False
    shares_its_word = True

    def parse_bare(self, command: Command, word: str) -> str | None:
        return found[0] if (found := pair(word)) else None

    def ask(self, call: Unfinished) -> Doubt:
        return choice(self.name, "Which setting? Write it like `NAME=value`.")


@dataclass(frozen=True, kw_only=True)
class SettingValue(Slot):
    description: str = 'As typed. To turn something on is "true", and off "false"'
    bare: bool = True
    sample: str | None = None
    question: str = "To which value?"

    longest = 200
    typed_as_is = False

    def constrained(self, annotation: Any) -> Any:
        return Annotated[super().constrained(annotation), BeforeValidator(as_text)]

    def parse_bare(self, command: Command, word: str) -> str | None:
        return found[1] if (found := pair(word)) else None

    def summary(self, value: object) -> str:
        return f"to {value}"


def as_parameters(given: object) -> object:
    if (
        isinstance(given, str)
        and (pairs := list(map(pair, re.split(r"[,\s]+", given.strip()))))
        and all(pairs)
    ):
        return dict(filter(None, pairs))
    return {name: as_text(value) for name, value in given.items()} if isinstance(given, dict) else given


@dataclass(frozen=True, kw_only=True)
class Parameters(Slot):
    """Several pairs, as an object or as text."""

    description: str = 'Variables for this run alone, such as "REGION=eu"'
    bare: bool = True
    sample: str | None = "NAME=value"
    hint: str = "NAME=value"

    typed_as_is = False

    def constrained(self, annotation: Any) -> Any:
        return Annotated[annotation, Field(max_length=MOST_PARAMETERS), BeforeValidator(as_parameters)]

    def __get_pydantic_json_schema__(
        self, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        found = super().__get_pydantic_json_schema__(schema, handler)
        return found | {"anyOf": [{"type": "string"}, *found["anyOf"]]}

    def parse_bare(self, command: Command, word: str) -> dict[str, str] | None:
        words = [word] if pair(word) else []
        while words and command.peek() and pair(command.peek()[0]):
            words.append(command.take())
        return dict(filter(None, map(pair, words))) or None

    def spell(self, value: object) -> str:
        return " ".join(map("=".join, value.items())) if isinstance(value, dict) else str(value)
