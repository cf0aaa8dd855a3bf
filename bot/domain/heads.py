"""The head of the audit chain, as it is kept outside the database."""

import re
from dataclasses import dataclass

from bot.domain.replies import Part, code, note

_RESTART = ". Heads above this message no longer hold."
_LAST_LINE = re.compile(rf"Audit entry (\d{{1,12}}), head `?([0-9a-f]{{64}})`?({re.escape(_RESTART)})?")
_RECEIPT = re.compile(r"Audit entry (\d{1,12}), hash `?([0-9a-f]{16})`?(), (?:operation|batch) \w+")


@dataclass(frozen=True)
class Head:
    seq: int
    hash: str  # or its start
    after_break: bool = False  # it came with the news that the log was cut or rewritten

    @property
    def footer(self) -> Part:
        return note(f"Audit entry {self.seq}, head ", code(self.hash), _RESTART if self.after_break else "")

    @classmethod
    def in_message(cls, words: str) -> "Head | None":
        """From a line of the audit channel, or from the receipt under an ending in a thread."""
        last = words.rpartition("\n")[2]
        found = _LAST_LINE.fullmatch(last) or _RECEIPT.fullmatch(last)
        return cls(int(found[1]), found[2], bool(found[3])) if found else None
