"""Keeps history, locks, timers and buttons with a workload when the config gives it another name."""

import logging
import re
from collections.abc import Mapping, Sequence
from datetime import datetime

from bot.config.resolved import Service
from bot.domain.calls import EXCLUDING, Call
from bot.domain.meanings import MakeCall, Meaning, RunCommand, ShowChart
from bot.domain.plans import OPEN_STATES, Plan
from bot.runtime import Fleet
from bot.store import lookups, renames
from bot.store.database import Store, Transaction
from bot.store.tables import Card, Lock, Operation, Rename, Workload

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
        names = {(e.kind, e.was): e for old, service in moves.items() for e in _of_names(tx, old, service)}
        for rename in (each for each in names.values() if _has_left(fleet, each)):
            tx.add(rename)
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
        others = (
            e.model_copy(update={"call": e.call.with_arguments(**names)}) for e in each.plan.alternatives
        )
        each.plan = each.plan.model_copy(update={"alternatives": tuple(others)})
        card = await tx.one(Card, each.card)
        for rename in _of_names(tx, old, service):
            if card.is_single or _has_left(fleet, rename):  # otherwise the name still stands for others on it
                card.call = _recalled(card.call, rename)
                title = _reworded(card.plan.title, rename.was, rename.name)
                card.plan = card.plan.model_copy(update={"title": title})


async def as_meant(tx: Transaction, meaning: Meaning, shown: datetime) -> Meaning:
    """What a button meant when it was shown, in today's names. Its old ones may be another's by now."""
    for rename in (each for each in await tx.all(Rename, order="id") if each.at >= shown):
        if isinstance(meaning, MakeCall):
            meaning = meaning.model_copy(update={"call": _recalled(meaning.call, rename)})
        elif isinstance(meaning, RunCommand):
            verb, _, rest = meaning.text.partition(" ")
            meaning = RunCommand(text=f"{verb} {_reworded(rest, rename.was, rename.name)}")
        elif isinstance(meaning, ShowChart) and getattr(meaning, rename.kind) == rename.was:
            meaning = meaning.model_copy(update={rename.kind: rename.name})
    return meaning


def _of_names(tx: Transaction, old: Key, service: Service) -> list[Rename]:
    pairs = zip(("service", "environment"), old, (service.name, service.environment), strict=True)
    return [Rename(at=tx.now, kind=kind, was=was, name=name) for kind, was, name in pairs if was != name]


def _has_left(fleet: Fleet, rename: Rename) -> bool:
    return rename.was not in getattr(fleet.config.catalogue, f"{rename.kind}s")


def _rebased(fleet: Fleet, plan: Plan, old: Key, service: Service) -> Plan:
    """A plan is bound to all its workload's addresses, and some of those have the service's name in them."""
    if basis := plan.basis:
        now = fleet.basis(service, plan)
        basis = basis.model_copy(update={"workload": now.workload, "placement": now.placement})
    return plan.model_copy(update={"basis": basis, "title": _reworded(plan.title, old[0], service.name)})


def _recalled(call: Call, rename: Rename) -> Call:
    named = {
        key: _reworded(words, rename.was, rename.name)
        for key in (rename.kind, EXCLUDING)
        if (words := call.arguments.get(key))
    }
    others = {
        part: tuple(_recalled(each, rename) for each in calls)
        for part, calls in (("also", call.also), ("then", call.then))
    }
    return call.with_arguments(**named).model_copy(update=others)


def _reworded(words: str, was: str, name: str) -> str:
    return re.sub(rf"(?<![\w.-]){re.escape(was)}(?![\w.-])", lambda _: name, words)
