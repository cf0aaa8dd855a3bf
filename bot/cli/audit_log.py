"""`handrail audit export` and `handrail audit verify`. Both only read, so they work beside a running bot."""

import csv
import json
import re
from datetime import UTC, datetime
from typing import TextIO

from bot.domain.quantities import parse_duration
from bot.store import audit
from bot.store.audit import Entry
from bot.store.database import Store

_NUMBER = re.compile(r"[\d.]+([eE]\d+)?")


def moment(words: str | None) -> datetime | None:
    """An ISO date or time, UTC unless it says otherwise, or a duration before now. Raises ValueError."""
    if words is None:
        return None
    try:
        found = datetime.fromisoformat(words)
        return found.replace(tzinfo=found.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        try:
            return datetime.now(UTC) - parse_duration(words)
        except ValueError:
            raise ValueError(f'"{words}" is not a time. Write 2026-01-31, 2026-01-31T18:00 or 24h.') from None


async def export(
    store: Store,
    out: TextIO,
    *,
    as_csv: bool,
    since: datetime | None,
    until: datetime | None,
    **equal: str | None,
) -> None:
    await store.ping()
    sheet = csv.writer(out)
    if as_csv:
        sheet.writerow(Entry._fields)
    async for batch in audit.entries(store, since=since, until=until, **equal):
        if as_csv:
            sheet.writerows(map(_as_text, entry) for entry in batch)
        else:
            rows = (entry._asdict() | {"detail": _detail(entry)} for entry in batch)
            out.write("".join(json.dumps(row, default=repr) + "\n" for row in rows))
    out.flush()  # here a closed pipe ends the command quietly; at exit it would print an error


async def verify(store: Store, head: str | None, *, strict: bool = False) -> tuple[bool, str]:
    check = await audit.verify(store, head)
    if check.problem:
        return False, f"The audit log is broken. {check.problem}"
    raised = f"The bot reported a cut or a rewrite in entry {', '.join(map(str, check.breaks))}."
    if strict and not store.audit_key:
        return False, "A strict check needs the log's key. Set HANDRAIL_AUDIT_KEY."
    if strict and (check.unkeyed or check.breaks):
        unkeyed = f"Entries 1 to {check.unkeyed} are not keyed, so anyone could have written them."
        return False, f"The audit log fails the strict check. {unkeyed if check.unkeyed else raised}"
    said = [
        f"The audit log is whole: {check.entries} entries" + (f", head {check.head}." if check.head else ".")
    ]
    if check.unkeyed:
        said.append(
            f"Entries 1 to {check.unkeyed} are not keyed. That is right only if the key was first set "
            "after them."
        )
    if check.breaks:
        said.append(raised)
    if not head:
        said.append("To rule out a cut tail, pass the latest head in the audit channel as --head.")
    return True, "\n".join(said)


def _detail(entry: Entry) -> object:
    try:
        return entry.details
    except ValueError:  # an entry that was tampered with is still worth exporting
        return entry.detail


def _as_text(cell: object) -> object:
    """A spreadsheet would run these as formulas, and read a name such as 007 or 1e5 as a number."""
    if not isinstance(cell, str) or not cell:
        return cell
    return (
        f"'{cell}"
        if cell.lstrip()[:1] in tuple("=+-@") or cell[0] in "\t\r\n" or _NUMBER.fullmatch(cell)
        else cell
    )
