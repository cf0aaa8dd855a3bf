"""Keeps history, locks and timers with a workload when the config gives it another name."""

import logging
from collections.abc import Mapping, Sequence

from bot.config.resolved import Service
from bot.domain.plans import OPEN_STATES
from bot.runtime import Fleet
from bot.store import lookups, renames
from bot.store.database import Store, Transaction
from bot.store.tables import Card, Lock, Operation, Workload

log = logging.getLogger(__name__)
Key = tuple[str, str]


async def follow(store: Store, fleet: Fleet) -> None:
    """Before `fleet` is in force, so that no request finds a renamed service unlocked."""
    async with store.read(long=True) as tx:
        known = await renames.addresses(tx)
    now = {key: tuple(sorted(fleet.bindings[key].addresses)) for key in known if key in fleet.bindings}
    if not _renamed(known, fleet) and all(known[key] == each for key, each in now.items()):
        return
    async with store.write(long=True) as tx:
        for key in (key for key, each in now.items() if known[key] != each):
            await renames.set_addresses(tx, key, now[key])
        moves = _renamed(await renames.addresses(tx), fleet)
        for old, service in moves.items():
            log.info("%s in %s is now called %s", *old, service)
            await _rebase(tx, fleet, old, service)
            await renames.move(tx, old, (service.name, service.environment))
        for old_place, place in {old[1]: service.environment for old, service in moves.items()}.items():
            gone = old_place not in fleet.config.file.environments
            if gone and not await tx.get(Lock, (place, "")) and await tx.get(Lock, (old_place, "")):
                await renames.move(tx, ("", old_place), ("", place))


def _renamed(known: Mapping[Key, Sequence[str]], fleet: Fleet) -> dict[Key, Service]:
    """Each name that has left the config, with the new service that has its workload or its alias."""
    catalogue = fleet.config.catalogue
    new = {key: service for key, service in fleet.config.services.items() if key not in known}
    by_address = {address: key for key in new for address in fleet.bindings[key].addresses}
    found: dict[Key, Service] = {}
    for old, addresses in known.items():
        if new and old not in fleet.config.services:
            alias = catalogue.service(old[0]) or "", catalogue.environment(old[1]) or ""
            candidates = [*(by_address[each] for each in addresses if each in by_address), alias]
            if key := next((each for each in candidates if each in new), None):
                found[old] = new.pop(key)
    return found


async def _rebase(tx: Transaction, fleet: Fleet, old: Key, service: Service) -> None:
    """A plan is bound to all its workload's addresses, and some of those have the service's name in them."""
    row = await tx.one(Workload, old)
    if fleet.binding(service).addresses.isdisjoint(row.addresses or ()):
        return
    timed = [each for _, each in await lookups.put_backs(tx) if (each.service, each.environment) == old]
    for each in (*timed, *await tx.all(Operation, state=OPEN_STATES, service=old[0], environment=old[1])):
        if (basis := each.plan.basis) and (now := fleet.with_basis(service, each.plan).basis):
            moved = basis.model_copy(update={"workload": now.workload, "placement": now.placement})
            each.plan = each.plan.model_copy(update={"basis": moved})
        each.call = each.call.with_arguments(service=service.name, environment=service.environment)
        if card := await tx.get(Card, each.id):  # a card of one, which a fresh preview asks for again
            card.call = card.call.with_arguments(service=service.name, environment=service.environment)
