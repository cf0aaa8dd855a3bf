"""Compares what a service reads, such as ConfigMaps, with what it read before, and records the difference."""

from collections.abc import Sequence

from backends.contract import ConfigEdit, ConfigSource, Difference
from bot.config.resolved import Service
from bot.domain.history import describe
from bot.domain.replies import text
from bot.releases import changes, records
from bot.runtime import Runtime
from bot.store.database import Transaction
from bot.store.tables import ConfigState, Operation, Workload


async def look(runtime: Runtime, service: Service) -> None:
    if not (read := runtime.fleet.binding(service).config):
        return
    key, fresh = (service.name, service.environment), await read()
    async with runtime.store.read() as tx:
        known = await tx.get(ConfigState, key)
    if (stored := known.sources if known else ()) == _newest(stored, fresh):
        return
    async with runtime.store.write() as tx:
        row = await tx.get(ConfigState, key) or tx.add(
            ConfigState(service=key[0], environment=key[1], sources=())
        )
        earlier, row.sources = {each.name: each for each in row.sources}, _newest(row.sources, fresh)
        for source in row.sources:
            if earlier.get(source.name, source) != source:
                await _note(tx, service, earlier[source.name], source)


def _newest(stored: Sequence[ConfigSource], fresh: Sequence[ConfigSource]) -> tuple[ConfigSource, ...]:
    """Another replica may have stored a later reading."""
    later = {
        old.name: old
        for old in stored
        for new in fresh
        if old.name == new.name and (old.order or 0) > (new.order or 0) > 0
    }
    return tuple(later.get(each.name, each) for each in fresh)


def between(old: ConfigSource, new: ConfigSource) -> tuple[list[ConfigEdit], list[Difference]]:
    """Those that can be put back, and all of them. A key that was not read both times has not changed."""
    edits, shown = [], []
    for key in sorted({*old.values, *old.unkept, *new.values, *new.unkept}):
        before, after = (each.values.get(key, each.unkept.get(key)) for each in (old, new))
        if before != after and all(each.keys is None or key in each.keys for each in (old, new)):
            edit = ConfigEdit(source=new.name, key=key, before=before, after=after)
            shown.append(edit.shown())
            edits += [] if key in old.unkept or key in new.unkept else [edit]
    return edits, shown


async def _note(tx: Transaction, service: Service, old: ConfigSource, new: ConfigSource) -> None:
    edits, shown = between(old, new)
    if not shown and not (new.secret and old.order != new.order):
        return
    # Our label stays on the object, so it marks only the first change after it appears.
    ours = (
        await tx.get(Operation, new.operation) if new.operation and new.operation != old.operation else None
    )
    if ours and not set(shown) <= set(ours.plan.prepared.differences):
        ours = None
    keys = (each.field.rpartition(" ")[2] for each in shown)
    tool = next(filter(None, map(new.tools.get, (*keys, ""))), None)
    workload = await tx.get(Workload, (service.name, service.environment))
    change = changes.add(
        tx, service, ours, workload.state if workload else None, kind="secret" if new.secret else "config",
        after=new.name, tool=tool, revert=ours is not None, differences=shown, config=edits,
        deleted=new.order is None,
    )  # fmt: skip
    if not ours:
        detail = {"change": change.kind, "tool": tool, "differences": list(map(describe, shown))}
        await records.report(tx, service, text(change.happening), detail)
