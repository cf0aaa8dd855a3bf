"""Releases, their health, and who changed what."""

from datetime import datetime, timedelta
from typing import Annotated, Literal

from backends.contract import BackendError
from bot.actions import base, feed, slots
from bot.actions.base import ReadAction, Report
from bot.actions.feed import Change, Feed
from bot.actions.moments import moment_of
from bot.actions.slots.times import FURTHEST_BACK
from bot.actions.view import CoreView, EstateView
from bot.domain.calls import Call
from bot.domain.history import Health, History, Period, fields
from bot.domain.ledger import ChangeSet
from bot.domain.quantities import percent, span
from bot.domain.replies import Reply, Text, bold, code, line, member, note, text, warning, when

MOST, MOST_OTHERS = 15, 5
USUAL_PERIOD = timedelta(days=1)


class Arguments(base.Arguments):
    service: Annotated[str | None, slots.Service(description="Leave out for every service")] = None
    environment: Annotated[str | None, slots.Environment(overall=True)] = None
    since_seconds: Annotated[
        int | None, slots.Lookback(sample="2h", most=FURTHEST_BACK, description="How far back to look")
    ] = None
    since: Annotated[str | None, slots.Since(sample=None, description='Or from a time: "14:00"')] = None


class Entry(Report):
    kind: Literal["found", "deploy", "rollback", "edit"]
    revision: str
    release: str
    began: datetime
    live: bool
    served: str
    health: Health
    failure: str | None
    rolled_back_from: bool
    tool: str
    user: str | None
    edited: str | None
    barrier: str | None
    error_rate: float | None

    @property
    def happening(self) -> Text:
        """What was done and by whom: "`v2` deployed with kubectl"."""
        by = text(" by ", member(self.user)) if self.user else text(f" with {self.tool}")
        what = {
            "found": text(code(self.revision), " was already running"),
            "deploy": text(code(self.revision), " deployed", by),
            "rollback": text("rolled back to ", code(self.revision), by),
            "edit": text(f"{self.edited} edited on ", code(self.revision), by),
        }
        return what[self.kind]

    def row(self) -> Text:
        remarks = [
            ("not yet proven" if self.live else "never seen healthy")
            if self.health == "unproven"
            else self.health,
            f"live for {self.served}" if self.live else f"served {self.served}",
            *([f"{percent(self.error_rate)} errors"] if self.error_rate is not None else []),
            *(["rolled back from"] if self.rolled_back_from else []),
            *([f"barrier: {self.barrier}"] if self.barrier else []),
        ]
        cause = f". {self.failure}" if self.health == "failed" else ""
        said = ", ".join(remarks)
        return text(when(self.began), ": ", self.happening, f"\n{said[0].upper()}{said[1:]}{cause}")


class Releases(Report):
    service: str
    environment: str
    entries: tuple[Entry, ...]  # newest first
    older: int
    last_stable: str | None
    problem: str | None
    other_changes: tuple[Change, ...] = ()  # of config, which has no releases of its own

    def reply(self) -> Reply:
        parts = [warning(f"This may be out of date. {self.problem}")] if self.problem else []
        rows = [(entry.began, entry.row()) for entry in self.entries]
        rows += [(each.at, text(when(each.at), ": ", each.happening)) for each in self.other_changes]
        rows.sort(key=lambda row: row[0], reverse=True)
        parts += [line(words) for _, words in rows] or [line("Nothing is recorded yet.")]
        target = (
            f"The release to go back to is {self.last_stable}."
            if self.last_stable
            else "No earlier release is known healthy."
        )
        parts.append(note(target, f" {self.older} older entries are not shown." if self.older else ""))
        return Reply(title=text(bold(f"History of {self.service} in {self.environment}")), parts=tuple(parts))


def entry(period: Period, history: History) -> Entry:
    return Entry(
        kind="rollback" if period.revert else "deploy" if period.kind == "release" else period.kind,
        revision=period.version.revision,
        release=period.release,
        began=period.began,
        live=period.ended is None,
        served=span((period.ended or history.now) - period.began),
        health=period.health,
        failure=period.failure,
        rolled_back_from=period.left,
        tool=period.tool,
        user=period.user,
        edited=fields(period.differences) if period.kind == "edit" else None,
        barrier=period.barrier,
        error_rate=period.error_rate,
    )


async def survey(arguments: Arguments, view: EstateView) -> Feed:
    since = view.now - (timedelta(seconds=arguments.since_seconds or 0) or USUAL_PERIOD)
    if arguments.since:
        call = Call(action="history", arguments=arguments.model_dump(exclude_none=True))
        since = moment_of(call, view.now, view.timezone)
    return Feed.of(await view.changes(since, feed.MOST + 1), since, view)


async def read(arguments: Arguments, view: CoreView) -> Releases:
    try:
        history, problem = await view.catch_up(), None
        target = history.default_target(await view.observe())
    except BackendError as error:
        history, problem = await view.records(), str(error)
        target = history.last_stable
    return Releases(
        service=view.service.name,
        environment=view.service.environment,
        entries=tuple(entry(period, history) for period in reversed(history.periods[-MOST:])),
        older=max(0, len(history.periods) - MOST),
        last_stable=target.revision if target else None,
        problem=problem,
        other_changes=tuple(
            Change.of(ChangeSet([each])) for each in await view.changes() if each.kind in ("config", "secret")
        )[:MOST_OTHERS],
    )


EXAMPLES = (
    "who deployed cart last?",
    "what changed on the api today?",
    "list the recent mailer releases",
    "when was checkout last rolled back?",
    "show the deploy history of cart",
    "what was the previous version of the api?",
    "past releases of mailer",
    "did anyone change checkout this morning?",
    "who scaled cart?",
    "what went out to the api yesterday?",
    "when did v1.2.0 of mailer ship?",
    "recent changes to checkout",
    "which versions has cart run?",
    "last few deploys of the api",
    "who touched mailer?",
    "has anything been deployed lately?",
    "what was running before this release?",
    "changelog for checkout",
    "timeline of cart rollouts",
    "when was the last deploy?",
    "what did we ship to the api this week?",
    "what happened to mailer overnight?",
    "was checkout deployed today?",
)

ACTION = ReadAction(
    name="history",
    summary="List past releases, their health, and who changed what",
    arguments=Arguments,
    examples=EXAMPLES,
    read=read,
    survey=survey,
    surveys=lambda given: bool(given.get("since") or given.get("since_seconds")),
    reports=(Releases, Feed),
)
