"""What every slot does, and what it is given to do it."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Protocol, Self

from pydantic import Field, GetCoreSchemaHandler, GetJsonSchemaHandler
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema

from bot.domain.calls import Catalogue
from bot.domain.doubts import Doubt, choice
from bot.domain.replies import Input


class Misfit(Exception):
    """The text is not an exact command."""


def as_text(value: object) -> object:
    """Models and agents write a number or a switch as what it is."""
    return json.dumps(value) if isinstance(value, bool | int | float) else value


class Command(Protocol):
    """The rest of an exact command. Judging English is the reader's business, not a slot's."""

    catalogue: Catalogue

    @property
    def has_service(self) -> bool: ...

    def take(self) -> str:
        """The next word, without its quotes. Raises Misfit at the end."""

    def take_if(self, *words: str) -> bool: ...

    def take_rest(self) -> str: ...

    def take_list(self, first: str, find: Callable[[str], str | None]) -> str:
        """`first`, and any further names that "and", "then" or a comma joins to it."""

    def peek(self) -> list[str]:
        """The words that are left, in lower case."""

    def could_be_name(self, word: str) -> bool: ...

    def could_be_revision(self, word: str) -> bool: ...

    def could_be_target(self, word: str) -> bool: ...


@dataclass(frozen=True)
class Unfinished:
    """A call whose gaps are being filled."""

    action: str
    changes: bool
    slots: Sequence["Slot"]
    arguments: Mapping[str, Any]
    catalogue: Catalogue
    doubted: frozenset[str] = frozenset()  # arguments that are being asked about

    def has(self, kind: type["Slot"]) -> bool:
        names = (slot.name for slot in self.slots if isinstance(slot, kind))
        return any(self.arguments.get(name) or name in self.doubted for name in names)

    def value(self, kind: type["Slot"]) -> Any:
        return next((self.arguments.get(slot.name) for slot in self.slots if isinstance(slot, kind)), None)


@dataclass(frozen=True, kw_only=True)
class Slot:
    """One typed argument, given as the `Annotated` metadata of a field. A new kind needs only `read`."""

    description: str = ""  # for agents and models
    keywords: tuple[str, ...] = ()  # that introduce it in the exact command; its label if none is given
    bare: bool = False  # it is typed with no keyword
    sample: str | None = "…"  # its value in the usage line; None leaves it out
    question: str = ""  # asked when it is required and missing
    hint: str = ""  # "a number of replicas", for the form's Detail box, which fills the first slot with one

    # From its field.
    name: str = ""
    required: bool = False

    pattern: ClassVar[str] = ""  # that a whole value matches
    longest: ClassVar[int | None] = None
    shares_its_word: ClassVar[bool] = False  # with a later slot, in the exact command
    typed_as_is: ClassVar[bool] = True  # in a sentence too; other kinds have many wordings

    def bound(self, name: str, required: bool) -> Self:
        slot = replace(self, name=name, required=required)
        return slot if slot.keywords or slot.bare else replace(slot, keywords=(slot.label,))

    @property
    def label(self) -> str:
        return self.name.removesuffix("_seconds")

    # Schemas

    def constrained(self, annotation: Any) -> Any:
        pattern = f"^{self.pattern}$" if self.pattern else None
        return Annotated[annotation, Field(pattern=pattern, max_length=self.longest)]

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return handler.generate_schema(self.constrained(source))

    def __get_pydantic_json_schema__(
        self, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        return handler(schema) | ({"description": self.description} if self.description else {})

    # From text

    def read(self, word: str) -> object | None:
        """The value that one word or quoted phrase stands for, or None if it is not one."""
        return word if word and (not self.pattern or re.fullmatch(self.pattern, word)) else None

    def parse(self, command: Command, keyword: str) -> object | Doubt | None:
        """What follows its keyword in an exact command. None is a misfit."""
        return self.read(command.take())

    def parse_bare(self, command: Command, word: str) -> object | None:
        """None leaves the word to other slots."""
        ours = self.bare and (command.has_service or not command.could_be_name(word))
        return self.read(word) if ours else None

    def find(self, words: Sequence[str]) -> int | None:
        """Which word of a sentence holds its value, if just one does."""
        found = [
            at
            for at, word in enumerate(words)
            if (self.bare or (at and words[at - 1].lower() in self.keywords)) and self.read(word) is not None
        ]
        return found[0] if len(found) == 1 else None

    # To text

    def spell(self, value: object) -> str:
        return str(value) if self.bare else f"{self.keywords[0]} {value}"

    @property
    def needed(self) -> bool:
        """Whether a person has to say it."""
        return self.required

    @property
    def usage(self) -> str:
        if self.sample is None:
            return ""
        return self.spell(self.sample) if self.needed else f"[{self.spell(self.sample)}]"

    def summary(self, value: object) -> str:
        """Its part of "Do you want me to scale checkout to 8?"."""
        return self.spell(value)

    # Gaps

    def assume(self, call: Unfinished) -> object | None:
        """Its value when nobody gave one, if that belongs on the card and in the audit log."""
        return None

    def borrows(self, call: Unfinished) -> bool:
        """Whether the thread or the channel may fill it."""
        return True

    def ask(self, call: Unfinished) -> Doubt | None:
        return choice(self.name, self.question or f"Which {self.label}?") if self.required else None

    def ask_again(self) -> Doubt:
        """For a value that was given and could not be read."""
        return choice(self.name, f"I can't read that {self.label}. Write it like `{self.usage.strip('[]')}`.")

    def doubt(self, value: object) -> Doubt | None:
        """Why a value that was given will not do."""
        return None

    def out_of_range(self, value: object) -> str | None:
        """Words for a value that its schema refuses, where the schema's own would not do."""
        return None

    # The form

    def form_field(self, catalogue: Catalogue) -> Input | None:
        """A field of its own. The other slots share the Detail box."""
        return None

    def from_form(self, answer: str) -> str:
        """The answer as part of an exact command."""
        return self.spell(answer)
