"""Compares what a service reads, such as ConfigMaps, with the last reading, and records the change."""

from collections.abc import Collection, Mapping, Sequence

from backends.contract import ConfigEdit, ConfigSource, Variables
from bot.config.resolved import Service
from bot.domain.history import describe
from bot.domain.ledger import UNKEPT
from bot.releases import records
from bot.releases.ledger import recording
from bot.runtime import Runtime
from bot.store import config_values, ledger, lookups
from bot.store.database import Store, Transaction
from bot.store.tables import ConfigObject, ConfigReader, Operation, PeriodRow, Workload

MOST_KEYS = 500  # of one write, whose values are kept
MOST_RECALLED = 20  # writes or periods, whose old values a running pod may still have


async def look(runtime: Runtime, service: Service) -> None:
    if not (read := runtime.fleet.binding(service).config):
        return
    names = {"service": service.name, "environment": service.environment}
    fresh = {each.identity or f"{service.environment}|{each.name}": each for each in await read()}
    async with runtime.store.read() as tx:
        readers = await tx.all(ConfigReader, order="name", limit=None, **names)
        known = (
            {each.id: each.source for each in await tx.all(ConfigObject, id=tuple(fresh))} if fresh else {}
        )
    marked = {name: _by_reference(each) for name, each in fresh.items()}
    same = {each.object: each.keys for each in readers} == {name: each.keys for name, each in fresh.items()}
    if same and all(_merged(known.get(name), each) == known.get(name) for name, each in marked.items()):
        return
    absent = await _yet_to_arrive(runtime, fresh) if known else set()
    async with runtime.store.write(long=True) as tx:
        before = {each.name: each for each in await tx.all(ConfigReader, order="name", limit=None, **names)}
        for name, source in marked.items():
            reader = before.pop(source.name, None)
            await _take_in(runtime, tx, name, source, fresh[name], reader, absent)
            await tx.put(ConfigReader(**names, name=source.name, object=name, keys=source.keys))
        for reader in before.values():
            await tx.delete(reader)
            await _forget_if_unread(tx, reader.object)


async def has_arrived(runtime: Runtime, operation: Operation) -> bool:
    """Whether the platform now shows the write that an operation was waiting for when it ended."""
    binding = runtime.fleet.bindings.get((operation.service, operation.environment))
    if not (binding and (step := operation.waiting_step)):
        return False
    return not isinstance(await binding.writer.landed(step, operation.id, {}), str)


async def _yet_to_arrive(runtime: Runtime, sources: Mapping[str, ConfigSource]) -> set[str]:
    """The operations whose values these sources still lack, so that a change there is someone else's."""
    async with runtime.store.read() as tx:
        readers = await tx.all(ConfigReader, object=tuple(sources))
        awaited = await lookups.awaited(tx, {(each.service, each.environment) for each in readers})
    names = {each.name for each in sources.values()}
    return {
        each.id
        for each in awaited
        if each.is_on_its_way and any(address.source in names for address in each.plan.addresses)
        if not await has_arrived(runtime, each)
    }


async def earlier_values(store: Store, service: str, environment: str) -> Variables:
    """By key, oldest first: those that recent changes replaced, and those of the last reading."""
    async with store.read() as tx:
        writes = await ledger.of(tx, service, environment, MOST_RECALLED)
        pairs = [(e.key, e.before) for write in reversed(writes) for e in write.config if e.before]
        readers = await tx.all(ConfigReader, order="name", service=service, environment=environment)
        for row in await tx.all(ConfigObject, id=tuple(each.object for each in readers)) if readers else ():
            pairs += row.source.values.items()
        values = await config_values.load(tx, [reference for _, reference in pairs])
    return tuple((key, values[reference]) for key, reference in pairs if reference in values)


async def known_values(runtime: Runtime, key: tuple[str, str]) -> Variables:
    """A service's recent variables, commands and config. They are all stored, so no platform is asked."""
    found = await earlier_values(runtime.store, *key)
    if (binding := runtime.fleet.bindings.get(key)) and (variables := binding.variables):
        async with runtime.store.read() as tx:
            rows = await tx.all(
                PeriodRow, order="-id", limit=MOST_RECALLED, service=key[0], environment=key[1]
            )
        found += tuple(pair for row in rows for pair in variables(row.period.version))
    return found


async def _take_in(
    runtime: Runtime,
    tx: Transaction,
    name: str,
    source: ConfigSource,
    whole: ConfigSource,
    reader: ConfigReader | None,
    absent: Collection[str],
) -> None:
    """`source` is `whole` by reference. `reader` says which object the service last read by that name."""
    if reader and reader.object != name and (former := await tx.get(ConfigObject, reader.object)):
        await _record(runtime, tx, former.source, _merged(former.source, source), [reader], absent)
        if await tx.count(ConfigReader, object=reader.object) == 1:
            await tx.delete(former)
    row = await tx.get(ConfigObject, name)
    old, new = row and row.source, _merged(row.source if row else None, source)
    if new == old:
        return
    changed = (
        value for key, value in whole.values.items() if not old or old.values.get(key) != new.values.get(key)
    )
    await config_values.keep(tx, name, changed, set(new.values.values()))
    await tx.put(ConfigObject(id=name, source=new))
    if old:
        await _record(runtime, tx, old, new, await tx.all(ConfigReader, order="service", object=name), absent)


async def _forget_if_unread(tx: Transaction, name: str) -> None:
    if not await tx.count(ConfigReader, object=name) and (row := await tx.get(ConfigObject, name)):
        await tx.delete(row)
        await config_values.forget(tx, name)


def _by_reference(source: ConfigSource) -> ConfigSource:
    values = {key: config_values.reference(value) for key, value in source.values.items()}
    unkept = {key: UNKEPT + mark for key, mark in source.unkept.items()}
    return source.model_copy(update={"values": values | unkept, "unkept": {}})


def _merged(old: ConfigSource | None, fresh: ConfigSource) -> ConfigSource:
    """A service reads only some keys, so the others stay as they were last read."""
    if old and (old.order or 0) > (fresh.order or 0) > 0:  # another reading was later
        return old
    unread = (
        {} if not old or fresh.keys is None else {k: v for k, v in old.values.items() if k not in fresh.keys}
    )
    tools = (old.tools if old and fresh.keys is not None else {}) | fresh.tools
    return fresh.model_copy(update={"values": unread | fresh.values, "tools": tools, "keys": None})


async def _record(
    runtime: Runtime,
    tx: Transaction,
    old: ConfigSource,
    new: ConfigSource,
    readers: Sequence[ConfigReader],
    absent: Collection[str],
) -> None:
    edits = [
        ConfigEdit(source=new.name, key=key, before=old.values.get(key), after=new.values.get(key))
        for key in sorted(old.values | new.values)
        if old.values.get(key) != new.values.get(key)
    ]
    services = {
        service: reader
        for reader in {(each.service, each.environment): each for each in readers}.values()
        if (service := (reader.service, reader.environment)) in runtime.config.services
    }
    if not services or not (edits or (new.secret and old.order != new.order)):
        return
    candidates = [each for each in await lookups.awaited(tx, services) if each.id not in absent]
    # Our label stays on the object, so it is the receipt only of the first change after it appears.
    if new.operation != old.operation and (labelled := await tx.get(Operation, new.operation or "")):
        candidates.insert(0, labelled)
    by_author: dict[str | None, list[ConfigEdit]] = {} if edits else {None: []}
    for edit in edits:
        reads_it = (each for each in services.values() if each.keys is None or edit.key in each.keys)
        reader = next(reads_it, None)
        ours = await recording.author_of(tx, reader, edit.address, candidates) if reader else None
        by_author.setdefault(ours.id if ours else None, []).append(edit)
    for author, some in by_author.items():
        operation = next((each for each in candidates if each.id == author), None)
        await _add(runtime, tx, new, some, list(services.values()), operation)


async def _add(
    runtime: Runtime,
    tx: Transaction,
    source: ConfigSource,
    edits: Sequence[ConfigEdit],
    readers: Sequence[ConfigReader],
    operation: Operation | None,
) -> None:
    tool = next(filter(None, map(source.tools.get, (*(each.key for each in edits), ""))), None)
    copies = []
    for reader in readers:
        if (
            read := [each for each in edits if reader.keys is None or each.key in reader.keys]
        ) or source.secret:
            workload = await tx.get(Workload, (reader.service, reader.environment))
            listed = read if len(read) <= MOST_KEYS else read[:5]
            copies.append(
                recording.write(
                    tx, reader, workload.state if workload else None, after=source.name, tool=tool,
                    kind="secret" if source.secret else "config", config=listed,
                    more_keys=len(read) - len(listed), deleted=source.order is None,
                )
            )  # fmt: skip
    if copies:
        await recording.add(tx, copies, operation)
    for copy in () if operation else copies:
        detail = {"change": copy.kind, "tool": tool, "differences": list(map(describe, copy.shown))}
        await records.report(
            tx, runtime.config.services[copy.service, copy.environment], copy.happening, detail
        )
