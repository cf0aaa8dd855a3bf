"""Pages through one stored snapshot of logs, so that lines do not shift while someone reads."""

import asyncio
import zlib
from collections.abc import Sequence

from bot.actions.logs import LogsReport
from bot.chat.turn import Turn
from bot.domain.calls import Call
from bot.domain.log_text import page
from bot.domain.meanings import SendLogFile, ShowLogPage
from bot.domain.replies import Button, Part, Refusal, Reply, Upload
from bot.operations.policy import Policy
from bot.operations.reads import named_by
from bot.runtime import Runtime
from bot.store import audit
from bot.store.database import Transaction
from bot.store.tables import Snapshot


async def first_page(turn: Turn, report: LogsReport, footer: Sequence[Part]) -> str:
    key = turn.next_key("logs")
    content = await asyncio.to_thread(lambda: zlib.compress(report.text.encode(), 1))

    async def keep(tx: Transaction) -> None:
        tx.add(
            Snapshot(id=key, report=report.model_dump(exclude={"text"}), content=content, created_at=tx.now)
        )

    turn.effects.append(keep)
    return turn.answer(_page(report, key, 1).plus(*footer), key=key, logs_allowed=True)


async def turn_page(runtime: Runtime, turn: Turn, key: str, number: int) -> None:
    report = await _stored(runtime, turn, key)
    turn.answer(_page(report, key, number), key=key, logs_allowed=True)


async def as_file(runtime: Runtime, turn: Turn, key: str) -> None:
    report = await _stored(runtime, turn, key)
    title = f"Logs of {report.service} in {report.environment} (redacted)"
    turn.upload(
        Upload(
            name=f"{report.service}-{report.environment}.log",
            title=title,
            content=report.text + "\n",
            logs=True,
        )
    )
    about = {"action": "logs", "service": report.service, "environment": report.environment}
    turn.effects.append(
        lambda tx: audit.append(tx, "read", turn.user, {"as": "file", "channel": turn.place.channel}, **about)
    )


async def _stored(runtime: Runtime, turn: Turn, key: str) -> LogsReport:
    async with runtime.store.read() as tx:
        snapshot = await tx.get(Snapshot, key)
    if not snapshot:
        raise Refusal("That snapshot of the logs has been deleted. Ask for the logs again.", private=True)
    names = {name: snapshot.report[name] for name in ("service", "environment")}
    for service in named_by(runtime.fleet, Call(action="logs", arguments=names)):
        await Policy(runtime).may_read(service, turn.actor)
        await Policy(runtime).may_show_logs(service, turn.place.channel)
    content = await asyncio.to_thread(lambda: zlib.decompress(snapshot.content).decode())
    return LogsReport(**snapshot.report, text=content)


def _page(report: LogsReport, key: str, number: int) -> Reply:
    pages = page(report.text, number)[1]
    moves = [("logs_next", "Older", number + 1), ("logs_prev", "Newer", number - 1)]
    buttons = [
        Button(action=action, label=label, meaning=ShowLogPage(snapshot=key, page=to))
        for action, label, to in moves
        if 1 <= to <= pages
    ]
    if pages:
        buttons.append(Button(action="logs_file", label="As a file", meaning=SendLogFile(snapshot=key)))
    return report.reply(number).plus(buttons=buttons)
