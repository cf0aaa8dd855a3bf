"""What an action is given for one service, and what becomes of the platform's errors."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Coroutine
from functools import partial
from typing import Any, TypeVar

from pydantic import ValidationError

from backends.contract import BackendError, Inspection, Json, Owned, UnknownRevision
from bot.actions import slots
from bot.actions.base import Action, Arguments
from bot.actions.view import CoreView, SyncPause
from bot.config.resolved import Service
from bot.domain.calls import Call
from bot.domain.diagnosis import Diagnosis
from bot.domain.history import History
from bot.domain.ledger import Write
from bot.domain.readings import ErrorsNow
from bot.domain.replies import NotApplicable, Refusal, call_button, code, listed, text
from bot.domain.tags import Tags
from bot.releases import gates, records
from bot.releases.diagnosis import diagnose
from bot.releases.tracker import Tracker
from bot.runtime import Fleet, Runtime
from bot.store import config_values, ledger, lookups

T = TypeVar("T")
PATIENCE = 45.0


def arguments_for(fleet: Fleet, action: Action, call: Call, service: Service) -> Arguments:
    binding, needs = fleet.binding(service), action.needs
    if needs and not (binding.logs if needs == "logs" else binding.handles(needs)):
        if needs != "logs" and (why := binding.refusals.get(needs)):
            raise NotApplicable(f"{service} has no {action.name} action. {why}")
        raise NotApplicable(
            f"{service} runs on {service.backend}, where I have no {action.name} action. Use that "
            "platform's own tools."
        )
    given = call.arguments | {"service": service.name, "environment": service.environment}
    if (source := action.slot(slots.Source)) and given.get(source.name):
        given[source.name] = fleet.environment(given[source.name])
    return validated(action, given)


def validated(action: Action, given: Json) -> Arguments:
    try:
        return action.arguments.model_validate(given)
    except ValidationError as error:
        raise Refusal(f"I cannot use {action.misfit(error)}. The form is ", code(action.usage), ".") from None


def view_of(
    runtime: Runtime, tracker: Tracker, service: Service, action: Action, call: Call, timezone: str
) -> CoreView:
    binding = runtime.fleet.binding(service)
    observe = _once(partial(tracker.latest.read, service, for_display=action.name == "status"))

    async def current() -> History:
        return await tracker.history(service, await observe(), measure=False)

    async def stored() -> History:
        async with runtime.store.read() as tx:
            return await records.history(tx, service)

    async def catch_up() -> History:
        return await tracker.catch_up(service, await observe())

    async def recorded() -> list[Write]:
        async with runtime.store.read() as tx:
            return await ledger.of(tx, service.name, service.environment)

    async def values(references: Collection[str]) -> dict[str, str]:
        async with runtime.store.read(long=True) as tx:
            return await config_values.load(tx, references)

    async def elsewhere(environment: str) -> History:
        other = runtime.fleet.service(service.name, environment)
        return await tracker.history(
            other, await runtime.fleet.binding(other).observer.observe(), measure=True
        )

    async def pause() -> SyncPause | None:
        if not (binding.sync_is_off and await binding.sync_is_off()):
            return None
        async with runtime.store.read() as tx:
            ours = await lookups.pausing(tx, service.name, service.environment)
        return SyncPause(ours.id, ours.started_at) if ours else SyncPause()

    async def service_errors() -> ErrorsNow | None:
        return await tracker.latest.read_errors(service, await observe())

    async def inspect() -> Inspection:
        return await binding.inspect(await observe(), True) if binding.inspect else Inspection()

    async def diagnosed(history: History, errors: ErrorsNow | None, thorough: bool) -> Diagnosis:
        return await diagnose(runtime, service, await observe(), errors, history, thorough=thorough)

    return CoreView(
        tags=lambda: Tags(service.name, runtime.config.catalogue),
        inspect=inspect,
        diagnose=diagnosed,
        service_errors=service_errors,
        sync_pause=pause,
        service=service,
        handles=binding.handles,
        logs=binding.logs if action.needs == "logs" else None,
        explain=binding.observer.explain,
        prepare=partial(binding.prepare, pause_sync=call.options.pause_sync),
        now=runtime.clock.now(),
        observe=observe,
        history=current,
        records=stored,
        changes=recorded,
        values=values,
        snapshots=binding.snapshots,
        catch_up=catch_up,
        elsewhere=elsewhere,
        errors=partial(gates.errors_now, service.rules.verify, binding.metrics, now=runtime.clock.now()),
        redact=runtime.store.redact,
        options=call.options,
        timezone=timezone,
    )


async def ask_platform(
    action: Action, call: Call, work: Awaitable[T], tags: Callable[[], Tags] | None = None
) -> T:
    """Whatever the platform says against a call becomes a refusal."""
    try:
        async with asyncio.timeout(PATIENCE):
            return await work
    except TimeoutError:
        raise Refusal(
            f"The platform did not answer in {PATIENCE:g} s. Nothing was changed. Try again."
        ) from None
    except UnknownRevision as error:
        revision = action.slot(slots.Revision)
        asked = (revision and call.arguments.get(revision.name)) or ""
        close = tags().nearest(asked, error.known) if tags else []
        ours = [code(tag) for tag, other in close if not other]
        others = [text(" ", code(tag), f" is named for {other}.") for tag, other in close if other]
        raise Refusal(str(error), text(" Nearest: ", listed(ours), ".") if ours else "", *others) from error
    except Owned as error:
        pause = (
            [call_button("pause_sync", "Preview with sync paused", pausing(call))] if error.can_pause else []
        )
        raise Refusal(str(error), buttons=pause) from error
    except BackendError as error:
        raise Refusal(str(error), " Nothing was changed." if action.changes else "") from error


def pausing(call: Call) -> Call:
    return call.with_options(pause_sync=True)


def _once(fetch: Callable[[], Coroutine[Any, Any, T]]) -> Callable[[], Awaitable[T]]:
    turn, results = asyncio.Lock(), list[T]()

    async def fetched() -> T:
        async with turn:
            if not results:
                results.append(await fetch())
        return results[0]

    return fetched
