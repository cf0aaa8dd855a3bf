"""All that happened in a period, newest first, with a button to undo each."""

from collections.abc import Sequence
from datetime import datetime

from backends.contract import Json
from bot.actions.base import Report
from bot.domain.calls import Call, Options, call_on
from bot.domain.changes import Kind, Noted
from bot.domain.history import describe
from bot.domain.quantities import counted
from bot.domain.replies import Button, Part, Reply, Text, bold, call_button, flat, line, note, text, when

MOST = 200
PAGE = 12


class Change(Report):
    id: int
    service: str
    environment: str
    at: datetime
    kind: Kind
    summary: str
    differences: tuple[str, ...]
    tool: str | None
    user: str | None
    operation: str | None
    health_before: str
    health_after: str  # as the next change found it, or else now
    can_undo: bool
    _happening: Text = ()

    @property
    def happening(self) -> Text:
        """`summary`, with its mention."""
        return self._happening

    @classmethod
    def of(cls, noted: Noted) -> "Change":
        same = noted.model_dump(
            include={"id", "service", "environment", "at", "kind", "tool", "user", "operation"}
        )
        change = cls(
            **same,
            summary=flat(noted.happening),
            differences=tuple(map(describe, noted.differences)),
            health_before=noted.state_before,
            health_after=noted.state_after,
            can_undo=not noted.why_final,
        )
        change._happening = noted.happening
        return change


class Feed(Report):
    since: datetime
    changes: tuple[Change, ...]  # newest first
    complete: bool  # False where the oldest of the period are left out
    _names: Json = {}
    _skip: int = 0

    @classmethod
    def of(cls, found: Sequence[Noted], since: datetime, names: Json, skip: int) -> "Feed":
        feed = cls(since=since, changes=tuple(map(Change.of, found[:MOST])), complete=len(found) <= MOST)
        feed._skip = skip
        feed._names = {key: value for key, value in names.items() if value}
        return feed

    def reply(self) -> Reply:
        count, end = len(self.changes), self._skip + PAGE
        parts = [self._row(at) for at in range(self._skip, min(end, count))]
        if count > PAGE:
            parts.append(note(f"{self._skip + 1} to {min(end, count)} of {count}, newest first."))
        if not self.complete:
            parts.append(note(f"Only the newest {MOST} are kept here. Name a service, or a shorter period."))
        scope = " in ".join(self._names.values())
        headline = f"{counted(count, 'change') if count else 'No changes'}{f' to {scope}' if scope else ''}"
        return Reply(
            title=text(bold(headline), " since ", when(self.since)),
            parts=tuple(parts),
            buttons=tuple(self._buttons(end)),
        )

    def _row(self, at: int) -> Part:
        change = self.changes[at]
        undo = call_on(change, "rollback", Options(changes=(change.id,)))
        return line(
            when(change.at), " ", bold(change.service), f" in {change.environment}: ", change.happening,
            f"\nHealth: {change.health_before} → {change.health_after}",
            buttons=[call_button("undo", "Undo", undo)] if change.can_undo else [],
        )  # fmt: skip

    def _buttons(self, end: int) -> list[Button]:
        arguments, buttons = self._names | {"since": self.since.isoformat()}, []
        if end < len(self.changes):
            older = Call(action="history", arguments=arguments, options=Options(skip=end))
            buttons.append(call_button("older", "Older", older))
        if places := dict.fromkeys(each.environment for each in self.changes if each.can_undo):
            everything = Call(action="rollback", arguments=arguments | {"environment": " and ".join(places)})
            buttons.append(call_button("rollback", "Preview undoing them all", everything))
        return buttons
