"""How many, and how much."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from bot.actions.slots.base import Command, Slot, Unfinished, as_text
from bot.domain import measures
from bot.domain.doubts import Doubt, choice

_RELATIVE = re.compile(r"[+-][0-9]{1,6}|x[0-9]{1,3}(?:\.[0-9]{1,3})?")


@dataclass(frozen=True, kw_only=True)
class Count(Slot):
    """A whole number."""

    sample: str | None = "1"
    least: int = 0
    most: int | None = None

    def constrained(self, annotation: Any) -> Any:
        return Annotated[annotation, Field(ge=self.least, le=self.most)]

    def read(self, word: str) -> int | None:
        return int(word) if re.fullmatch(r"[0-9]{1,6}", word) else None


@dataclass(frozen=True, kw_only=True)
class Canary(Count):
    keywords: tuple[str, ...] = ("canary",)
    least: int = 1

    typed_as_is = False


@dataclass(frozen=True, kw_only=True)
class Replicas(Slot):
    """A count, or a step or factor from the present one."""

    description: str = 'A count, or "+3", "-2" or "x2"'
    keywords: tuple[str, ...] = ("to", "by")
    hint: str = "a number of replicas"

    typed_as_is = False

    def constrained(self, annotation: Any) -> Any:
        relative = Annotated[str, Field(pattern=r"^([+-]?\d{1,9}|x\d{1,4}(\.\d{1,4})?)$")]
        return Annotated[int, Field(ge=0)] | relative

    def parse(self, command: Command, keyword: str) -> int | str | Doubt | None:
        word = command.take().lower()
        if keyword == "to":
            command.take_if("replicas", "replica", "pods", "pod")
            return int(word) if re.fullmatch(r"[0-9]{1,9}", word) else None
        if re.fullmatch(r"[0-9]{1,3}", word):
            return choice(self.name, "Up or down?", (sign + word for sign in "+-x"))
        return self.parse_bare(command, word)

    def parse_bare(self, command: Command, word: str) -> str | None:
        return word.lower() if _RELATIVE.fullmatch(word.lower()) else None

    def spell(self, value: object) -> str:
        return f"{'to' if isinstance(value, int) else 'by'} {value}"

    @property
    def usage(self) -> str:
        return f"({self.spell(8)} | {self.spell('+3')})"

    def ask(self, call: Unfinished) -> Doubt:
        return choice(self.name, "To how many replicas?", ("+1", "+2", "x2", "-1"))

    def from_form(self, answer: str) -> str:
        return f"{'by' if answer[0] in '+-' else 'to'} {answer}"


@dataclass(frozen=True, kw_only=True)
class Quantity(Slot):
    """As Kubernetes writes memory and CPU: `512Mi`, `250m`, `1.5`."""

    sample: str | None = "512Mi"

    pattern = r"[0-9]{1,12}(\.[0-9]{1,3})?(m|k|[MGT]|[KMGT]i)?"


@dataclass(frozen=True, kw_only=True)
class Size(Quantity):
    """Of the resource that its field is named for, or a factor of what that is now."""

    typed_as_is = False

    pattern = rf"({Quantity.pattern}|x[0-9]{{1,2}}(\.[0-9]{{1,3}})?)"

    def constrained(self, annotation: Any) -> Any:
        return Annotated[super().constrained(annotation), BeforeValidator(as_text)]

    def read(self, word: str) -> str | None:
        if re.fullmatch(self.pattern, word):
            return word
        found = measures.size([word.lower()]) if self.name == "memory" else None
        return found[0] if found else None

    def parse(self, command: Command, keyword: str) -> object | None:
        command.take_if("to")
        return self.read(command.take())

    def parse_bare(self, command: Command, word: str) -> str | None:
        return self.read(word) if self.name == "memory" and measures.size([word.lower()]) else None

    def doubt(self, value: object) -> Doubt | None:
        number = str(value).removesuffix("m")
        if self.name != "memory" or not re.fullmatch(r"[0-9.]+", number):
            return None
        units = ("Gi", "Mi") if float(number) < 64 else ("Mi", "Gi")
        return choice(self.name, f"{number} of what? Give the unit.", (number + unit for unit in units))

    def ask(self, call: Unfinished) -> Doubt | None:
        if self.name != "memory" or call.has(Size):
            return None
        return choice(self.name, "To how much? Write it like `memory 512Mi` or `cpu 2`.")

    def from_form(self, answer: str) -> str:
        return answer if answer[0].isalpha() and " " in answer else self.spell(answer)
