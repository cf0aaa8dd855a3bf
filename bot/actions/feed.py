"""All that happened in a period, newest first, with a button to undo each."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from backends.contract import Json
from bot.actions.base import Report
from bot.actions.view import EstateView
from bot.config.resolved import Service
from bot.domain.calls import EXCLUDING, Call, Options, call_on, together
from bot.domain.history import describe
from bot.domain.ledger import UNWELL, ChangeSet, Kind, Write, change_sets, decisions
from bot.domain.quantities import counted
from bot.domain.replies import (
    Button,
    Part,
    Reply,
    Text,
    bold,
    call_button,
    flat,
    joined,
    line,
    listed,
    note,
    text,
    when,
)

MOST = 200
PAGE = 12
MOST_NAMED = 4


class Change(Report):
    id: int
    change_set: str  # the same for all that went out together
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
    def of(cls, part: ChangeSet) -> "Change":
        """One service's part of a change set."""
        lead, by = part.lead, next((each for each in part.told if each.user or each.tool), part.lead)
        change = cls(
            id=lead.id,
            change_set=lead.change_set,
            **lead.model_dump(include={"service", "environment", "at", "kind"}),
            **by.model_dump(include={"tool", "user", "operation"}),
            summary=flat(part.happening),
            differences=tuple(describe(difference) for each in part.told for difference in each.shown),
            health_before=part.health[0],
            health_after=part.health[1],
            can_undo=bool(part.undoable),
        )
        change._happening = part.happening
        return change


class Feed(Report):
    since: datetime
    changes: tuple[Change, ...]  # newest first
    complete: bool  # False where the oldest of the period are left out
    _sets: Sequence[ChangeSet] = ()
    _names: Json = {}
    _left_out: Mapping[str, Sequence[Service]] = {}
    _skip: int = 0

    @classmethod
    def of(cls, found: Sequence[Write], since: datetime, view: EstateView) -> "Feed":
        sets = change_sets(found[:MOST])
        changes = tuple(Change.of(part) for each in sets for part in reversed(each.by_service().values()))
        feed = cls(since=since, changes=changes, complete=len(found) <= MOST)
        feed._sets, feed._skip, feed._left_out = sets, view.options.skip, view.left_out
        names = {"service": view.name, "environment": view.environment}
        feed._names = {key: value for key, value in names.items() if value}
        return feed

    def reply(self) -> Reply:
        count, end = len(self._sets), self._skip + PAGE
        parts = list(map(_row, self._sets[self._skip : end]))
        if count > PAGE:
            parts.append(note(f"{self._skip + 1} to {min(end, count)} of {count}, newest first."))
        if not self.complete:
            parts.append(note(f"Only the newest {count} are kept here. Name a service, or a shorter period."))
        scope = " in ".join(self._names.values())
        headline = f"{counted(count, 'change') if count else 'No changes'}{f' to {scope}' if scope else ''}"
        return Reply(
            title=text(bold(headline), " since ", when(self.since)),
            parts=tuple(parts),
            buttons=tuple(self._buttons(end)),
        )

    def _buttons(self, end: int) -> list[Button]:
        arguments, buttons = self._names | {"since": self.since.isoformat()}, []
        if end < len(self._sets):
            older = Call(
                action="history", arguments=arguments | _except([*self._left_out]), options=Options(skip=end)
            )
            buttons.append(call_button("older", "Older", older))
        if places := dict.fromkeys(each.environment for each in self.changes if each.can_undo):
            # A rollback refuses a name that leaves out nothing in the environments that it covers.
            spared = [w for w, some in self._left_out.items() if any(e.environment in places for e in some)]
            arguments |= {"environment": " and ".join(places)} | _except(spared)
            everything = Call(action="rollback", arguments=arguments)
            buttons.append(call_button("rollback", "Preview undoing them all", everything))
        return buttons


def _except(names: Sequence[str]) -> Json:
    return {EXCLUDING: " and ".join(names)} if names else {}


def _row(whole: ChangeSet) -> Part:
    parts = list(whole.by_service().values())
    alike: dict[tuple[str, Text], list[str]] = {}
    for part in parts:
        alike.setdefault((part.lead.environment, part.deeds), []).append(part.lead.service)
    told = [text(_some(names), f" in {place}: ", deeds) for (place, deeds), names in alike.items()]
    more = [f"and {len(told) - MOST_NAMED} more"] if told[MOST_NAMED:] else []
    worst = min(parts, key=_most_telling_health)
    health = {each.health for each in parts}
    where = f" in {worst.lead.environment}" if len({each.lead.environment for each in parts}) > 1 else ""
    whose = f" of {worst.lead.service}{where}" if len(health) > 1 else ""
    shown = (f"{e.service}: {e.values}" if told[1:] else e.values for e in whole.told if e.values)
    values = "; ".join(list(dict.fromkeys(shown))[:MOST_NAMED])
    undo = [
        call_on(part.lead, "rollback", Options(changes=(some[0].id,)))
        for part in reversed(parts)
        if whole.undoable
        and (some := part.undoable or decisions(part.writes))  # so the card names what stays
    ]
    return line(
        when(whole.lead.at), " ", joined([*told[:MOST_NAMED], *more], "; "), whole.circumstances,
        f"\n{values}" if values else "", f"\nHealth{whose}: {' → '.join(worst.health)}",
        buttons=[call_button("undo", "Undo", together(undo))] if undo else [],
    )  # fmt: skip


def _most_telling_health(part: ChangeSet) -> tuple[bool, ...]:
    """A service that is or was unhealthy sorts first, and then one that serves."""
    before, after = part.health
    bad = (*UNWELL, "degraded")
    return after not in bad, before not in bad, "healthy" not in part.health


def _some(names: Sequence[str]) -> Text:
    more = [f"{len(names) - MOST_NAMED} more"] if names[MOST_NAMED:] else []
    return listed([*map(bold, names[:MOST_NAMED]), *more], "and")
