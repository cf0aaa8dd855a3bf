"""Keeps history, locks and timers with a workload when the config gives it another name."""

import logging
import re
from collections.abc import Mapping, Sequence

from bot.config.resolved import Service
from bot.domain.calls import Call
from bot.domain.plans import OPEN_STATES, Plan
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
    """Gives the new name to all that may still run, be it as the subject of a plan or as a member."""
    row = await tx.one(Workload, old)
    if fleet.binding(service).addresses.isdisjoint(row.addresses or ()):
        return
    names = {"service": service.name, "environment": service.environment}
    timed = [each for _, each in await lookups.put_backs(tx)]
    for each in {each.id: each for each in (*timed, *await tx.all(Operation, state=OPEN_STATES))}.values():
        if any((member.service, member.environment) == old for member in each.plan.members):
            members = tuple(
                member.model_copy(update=names | {"plan": _rebased(fleet, member.plan, old, service)})
                if (member.service, member.environment) == old
                else member
                for member in each.plan.members
            )
            each.plan = each.plan.model_copy(update={"members": members})
        if (each.service, each.environment) != old:
            continue
        each.plan, each.call = _rebased(fleet, each.plan, old, service), each.call.with_arguments(**names)
        card = await tx.one(Card, each.card)
        for key, was, known in (
            ("service", old[0], {name for name, _ in fleet.config.services}),
            ("environment", old[1], fleet.config.file.environments),
        ):
            if card.is_single or was not in known:  # otherwise the name still stands for others on the card
                card.call = _recalled(card.call, key, was, names[key])
                card.plan = card.plan.model_copy(
                    update={"title": _reworded(card.plan.title, was, names[key])}
                )


def _rebased(fleet: Fleet, plan: Plan, old: Key, service: Service) -> Plan:
    """A plan is bound to all its workload's addresses, and some of those have the service's name in them."""
    if (basis := plan.basis) and (now := fleet.with_basis(service, plan).basis):
        basis = basis.model_copy(update={"workload": now.workload, "placement": now.placement})
    return plan.model_copy(update={"basis": basis, "title": _reworded(plan.title, old[0], service.name)})


def _recalled(call: Call, key: str, was: str, name: str) -> Call:
    """A fresh preview asks for the card's call again, and the next steps follow it."""
    named = {key: _reworded(call.arguments[key], was, name)} if call.arguments.get(key) else {}
    others = {
        part: tuple(_recalled(each, key, was, name) for each in calls)
        for part, calls in (("also", call.also), ("then", call.then))
    }
    return call.with_arguments(**named).model_copy(update=others)


def _reworded(words: str, was: str, name: str) -> str:
    return re.sub(rf"(?<![\w.-]){re.escape(was)}(?![\w.-])", lambda _: name, words)
