"""What a message may leave unsaid: from the thread, else the channel's incident, else the channel."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from bot.chat.turn import Turn
from bot.domain.people import LookupFailed
from bot.language import Card, Context, Interpreter, Question, plain_text
from bot.runtime import Runtime
from bot.store import threads
from bot.store.tables import AlertGroup, Incident, Thread

# The top of a DM is one endless thread, so its subject goes stale.
DM_MEMORY = timedelta(hours=1)


@dataclass(frozen=True)
class SourcedContext:
    context: Context
    sources: dict[str, str]  # where `service` and `environment` came from, for the card
    thread: Thread | None


async def gather(runtime: Runtime, turn: Turn, interpreter: Interpreter) -> SourcedContext:
    place, incoming = turn.place, turn.incoming
    async with runtime.store.read() as tx:
        has_past = incoming.thread or incoming.direct or (incoming.kind == "click" and place.thread)
        thread = await threads.recall(tx, place) if has_past else None
        incident = await tx.first(Incident, channel=place.channel, ended_at=None)
        if thread and not place.thread and tx.now - thread.updated_at > DM_MEMORY:
            thread = None
        cards = await threads.cards(tx, place, thread.operation) if thread and thread.operation else ()
        kind, _, number = (place.thread or "").partition(":")
        alert = await tx.get(AlertGroup, int(number)) if kind == "alert" and number.isdigit() else None

    layers: list[tuple[str, str | None, str | None]] = []
    if thread and (thread.service or thread.environment):
        layers.append(
            ("this thread" if place.thread else "this conversation", thread.service, thread.environment)
        )
    elif incoming.thread:
        with suppress(LookupFailed):
            opening = await runtime.directory.opening(place.channel, incoming.thread)
            layers.append(("the post at the top of this thread", *_names(interpreter, plain_text(opening))))
    if incident:
        layers.append(("this channel's incident", incident.service, incident.environment))
    layers.append(("this channel", *await _of_channel(runtime, place.channel)))

    found: dict[str, str] = {}
    sources: dict[str, str] = {}
    for source, service, environment in layers:
        for name, value in (("service", service), ("environment", environment)):
            if value and name not in found:
                found[name], sources[name] = value, source
    question = threads.open_question(thread, tx.now)
    context = Context(
        service=found.get("service"),
        environment=found.get("environment"),
        previous=thread.previous if thread else None,
        question=Question.model_validate(question["question"]) if question else None,
        cards=tuple(
            Card(operation=each.id, call=each.call, state=each.state, own=each.requester.user == turn.user)
            for each in cards
        ),
        alert=alert.group.name if alert else None,
        timezone=turn.timezone,
        addressed=incoming.addressed,
    )
    return SourcedContext(context, sources, thread)


def remember_post(turn: Turn, interpreter: Interpreter) -> None:
    """Another bot's post gives its thread catalogue names, and nothing else."""
    service, environment = _names(interpreter, turn.incoming.text)
    if service or environment:
        turn.effects.append(
            lambda tx: threads.remember(tx, turn.place, service=service, environment=environment)
        )


def _names(interpreter: Interpreter, words: str) -> tuple[str | None, str | None]:
    services, environments = interpreter.names_in(words)
    # With several environments in play, a known service would send the request to the default one.
    if len(set(environments)) > 1:
        return None, None
    return services[0] if len(set(services)) == 1 else None, next(iter(environments), None)


async def _of_channel(runtime: Runtime, channel: str) -> tuple[str | None, str | None]:
    homes = runtime.config.service_channels
    here = set(homes.get(channel, ()))
    if any(name.startswith("#") for name in homes):
        with suppress(LookupFailed):
            here.update(homes.get(await runtime.directory.channel_name(channel) or "", ()))
    names, environments = {name for name, _ in here}, {environment for _, environment in here}
    if len(names) != 1:
        return None, None
    return names.pop(), environments.pop() if len(environments) == 1 else None
