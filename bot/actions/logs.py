"""One bounded, redacted snapshot of a service's logs."""

import asyncio
from datetime import datetime, timedelta
from typing import Annotated

from bot.actions import slots
from bot.actions.base import ReadAction, Report, ServiceArguments
from bot.actions.view import CoreView, EstateView
from bot.domain import replies
from bot.domain.log_text import page, readable
from bot.domain.quantities import counted, span
from bot.domain.replies import Refusal, Reply, bold, code, line, note, text, when

LIMIT_BYTES = 10_000_000


class Arguments(ServiceArguments):
    since_seconds: Annotated[int, slots.Lookback(description="How far back to read")] = 900
    filter: Annotated[str | None, slots.Filter()] = None


class LogsReport(Report):
    service: str
    environment: str
    since_seconds: int
    filter: str | None
    instances: int
    lines: int  # that matched, before folding
    notes: tuple[str, ...]
    text: str  # oldest first
    taken_at: datetime | None = None
    reaches_back_to: datetime | None = None  # set where no instance's log is as old as was asked for

    def reply(self, number: int = 1) -> Reply:
        """Page 1 is the newest."""
        content, pages = page(self.text, number)
        matching = text(" matching ", code(self.filter)) if self.filter else ""
        period = span(timedelta(seconds=self.since_seconds))
        reach = self.reaches_back_to and text(
            "The log reaches back only to ",
            when(self.reaches_back_to),
            ". Older lines were rotated away, or went with replaced instances.",
        )
        if content:
            where = f"Page {number} of {pages}, newest page first. " if pages > 1 else ""
            about = (
                f"{where}{counted(self.lines, 'line')} from {counted(self.instances, 'instance')}. Times "
                "are UTC."
            )
            parts = [replies.logs(content), note(about, *((" ", reach) if reach else ()))]
        elif reach:
            parts = [line("No lines. ", reach)]
        elif not self.instances:
            parts = [line("No lines: nothing runs that has a log.")]
        else:
            parts = [
                line(
                    "No lines. Try a longer period: ",
                    code(f"logs {self.service} in {self.environment} since 24h"),
                )
            ]
        return Reply(
            title=text(bold(f"Logs of {self.service} in {self.environment}"), f", last {period}", matching),
            parts=(*parts, *map(note, self.notes[:5])),
        )


async def read(arguments: Arguments, view: CoreView) -> LogsReport:
    return await _report(arguments, view, view.service.name, view.service.environment)


async def survey(arguments: Arguments, view: EstateView) -> LogsReport:
    return await _report(arguments, view, view.name or "", view.environment or "")


async def _report(
    arguments: Arguments, view: CoreView | EstateView, name: str, environment: str
) -> LogsReport:
    source = view.logs
    if not source:
        raise Refusal(f"{name} in {environment} is on a platform that gives me no logs.")
    snapshot = await source.read(timedelta(seconds=arguments.since_seconds), LIMIT_BYTES)
    content, lines = await asyncio.to_thread(readable, snapshot.streams, view.redact, arguments.filter)
    notes = list(snapshot.notes)
    if cut := {stream.instance for stream in snapshot.streams if stream.cut}:
        notes.append(
            f"Older lines of {counted(len(cut), 'instance')} were cut to stay within "
            f"{LIMIT_BYTES // 10**6} MB."
        )
    if any(stream.previous and stream.lines for stream in snapshot.streams):
        notes.append("Lines marked † are from a container's last run, before it crashed.")
    begins: dict[str, list[datetime | None]] = {}
    for stream in snapshot.streams:
        begins.setdefault(stream.instance, []).append(stream.begins)
    short = [min(filter(None, each)) for each in begins.values() if all(each)]
    if 0 < len(short) < len(begins):
        notes.append(
            f"The logs of {len(short)} of {len(begins)} instances begin later, the last at "
            f"{max(short):%H:%M:%S} UTC."
        )
    return LogsReport(
        taken_at=view.now,
        reaches_back_to=min(short) if short and len(short) == len(begins) else None,
        service=name,
        environment=environment,
        since_seconds=arguments.since_seconds,
        filter=arguments.filter,
        instances=len({stream.instance for stream in snapshot.streams}),
        lines=lines,
        notes=tuple(notes),
        text=content,
    )


EXAMPLES = (
    "what is cart printing?",
    "any exceptions from the api in the last 10 minutes?",
    "grep the mailer logs for timeout",
    "tail checkout",
    "show me the logs of cart",
    "api logs please",
    "pull up the last hour of checkout logs",
    'find "connection refused" in the mailer logs',
    "what errors is cart throwing?",
    "let me see the stack trace from the api",
    "recent output of checkout",
    "what's in the logs?",
    "get the error logs for mailer in staging",
    "look for request 8812 in cart",
    "what is the api logging right now?",
    "show me the errors from checkout",
    "log lines that mention retry",
    "dump the cart log",
    "what does mailer say before it crashes?",
    "show the error messages",
    "is the api logging any warnings?",
    'search checkout for "panic"',
    "any errors in cart?",
    "show exceptions in mailer",
    "what is checkout complaining about?",
)

ACTION = ReadAction(
    name="logs",
    summary="Show recent log lines, optionally only those that contain some text",
    arguments=Arguments,
    examples=EXAMPLES,
    needs="logs",
    read=read,
    survey=survey,
    reports=(LogsReport,),
)
