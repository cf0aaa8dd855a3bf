"""The tools that agents see, generated from the action registry. Free of the MCP SDK."""

import hashlib
import json
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cache, cached_property, lru_cache
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, create_model

from backends.contract import Evidence, Json, Value
from backends.redaction import redact_values
from bot.actions import slots
from bot.actions.base import Action, Actions, ReadAction
from bot.actions.logs import LogsReport
from bot.cards.previews import subject
from bot.domain.calls import Call
from bot.domain.people import Actor
from bot.domain.place import Place
from bot.domain.plans import OPEN_STATES
from bot.domain.replies import Refusal, flat
from bot.operations import unlisted
from bot.operations.card import approvers, asked
from bot.operations.policy import Policy
from bot.operations.preview import CallRequest, Calls
from bot.operations.reads import Reads
from bot.releases.tracker import Tracker
from bot.runtime import Runtime, UnknownService
from bot.store import lookups
from bot.store.tables import Card, Operation

LONGEST_LOGS = 30_000  # characters; an agent's context is small
RETRY_WINDOW = timedelta(minutes=1)
POLL = 0.25
WAIT = "operation"
OWN_ARGUMENTS = frozenset({"user", "request_id"})


class UnknownTool(LookupError):
    """The protocol wants this as an error of the request, and not as a tool's result."""


class Standing(Value):
    """An operation as it stands."""

    operation: str
    state: str
    finished: bool
    title: str
    before: str
    after: str
    warnings: tuple[str, ...]
    approved_by: tuple[str, ...]
    expires_at: datetime
    summary: str
    evidence: Evidence


class Handle(Standing):
    """An operation as it stands."""

    members: tuple[Standing, ...] = ()  # of a card with several changes, in order


class Wait(BaseModel):
    model_config = ConfigDict(extra="forbid")

    operation: str = Field(max_length=100, description="The handle that a change returned")
    wait_seconds: float = Field(30, ge=0, le=600, description="Answer sooner only if it has finished")


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    inputs: type[BaseModel]
    output_schema: Json
    read_only: bool

    @cached_property
    def input_schema(self) -> Json:
        return self.inputs.model_json_schema()


def tools(actions: Actions) -> dict[str, Tool]:
    wait = Tool(WAIT, "Wait for an operation's verdict, and get its evidence.", Wait, _handle_schema(), True)
    return {tool.name: tool for tool in (*map(tool_for, actions.values()), wait)}


@cache
def _handle_schema() -> Json:
    return Handle.model_json_schema(mode="serialization")


@lru_cache(maxsize=256)
def tool_for(action: Action) -> Tool:
    more: dict[str, Any] = {
        "user": (
            str | None,
            Field(None, pattern=r"^[UW][A-Z0-9]{2,30}$", description="The Slack user that you act for"),
        )
    }
    if (environment := action.slot(slots.Environment)) and environment.assumed:
        more["environment"] = (
            str | None,
            Field(None, max_length=100, description="The default one if left out"),
        )
    if not isinstance(action, ReadAction):
        more["request_id"] = (
            str | None,
            Field(None, max_length=200, description="Calls with the same id are one request"),
        )
        words = (
            f"{action.summary}. Posts a preview for a person to approve, and returns a handle for "
            "`operation`."
        )
        return Tool(
            action.name,
            words,
            create_model(action.name, __base__=action.inputs, **more),
            _handle_schema(),
            False,
        )
    output: Any = action.reports[0]
    for report in action.reports[1:]:
        output |= report
    schema = TypeAdapter(output).json_schema(mode="serialization") | {"type": "object"}
    return Tool(
        action.name,
        f"{action.summary}.",
        create_model(action.name, __base__=action.inputs, **more),
        schema,
        True,
    )


class Tools:
    def __init__(self, runtime: Runtime, tracker: Tracker) -> None:
        self._runtime, self._calls, self._reads = runtime, Calls(runtime, tracker), Reads(runtime, tracker)

    async def call(self, client: str, name: str, arguments: Json) -> Json:
        """Raises Refusal, or UnknownTool."""
        offered = tools(self._runtime.fleet.actions)
        if name not in offered:
            raise UnknownTool(f'There is no tool "{name[:100]}". The tools are {", ".join(offered)}.')
        try:
            given = offered[name].inputs.model_validate(arguments)
        except ValidationError as error:
            problems = "; ".join(
                f"{next(iter(each['loc']), name)}: {each['msg']}" for each in error.errors()[:5]
            )
            raise Refusal(f"The arguments do not fit {name}'s schema. {problems}.") from None
        result = await (
            self._wait(client, given) if isinstance(given, Wait) else self._act(client, name, given)
        )
        safe: Json = redact_values(result.model_dump(mode="json"), self._runtime.store.redact)
        return safe

    async def _act(self, client: str, name: str, given: BaseModel) -> Value:
        store, settings = self._runtime.store, self._runtime.config.file.mcp
        assert settings
        arguments = given.model_dump(exclude_none=True)
        actor, request_id = (
            Actor(user=arguments.pop("user", None), client=client),
            arguments.pop("request_id", None),
        )
        call = Call(action=name, arguments=redact_values(arguments, store.redact))
        request = CallRequest(call, actor, Place(channel=settings.channel), origin="")
        try:
            if self._runtime.fleet.action(name).changes:
                return await self._handle(await self._change(request, request_id))
            report = await self._reads.read(call, actor)
        except Refusal as refusal:
            if isinstance(refusal, UnknownService):
                refusal.plus(*await unlisted.lines_to_add(self._runtime, self._reads, refusal.word, actor))
            async with store.write() as tx:
                await self._calls.note(tx, request, refusal)
            raise
        async with store.write() as tx:
            await self._calls.note(tx, request)
        if isinstance(report, LogsReport) and len(report.text) > LONGEST_LOGS:
            cut = "Only the newest lines are given. Narrow them with `filter` or `since_seconds`."
            return report.model_copy(
                update={"text": report.text[-LONGEST_LOGS:].partition("\n")[2], "notes": (*report.notes, cut)}
            )
        return report

    async def _change(self, request: CallRequest, request_id: str | None) -> Card:
        """The same call again is a retry while its operation is open, or has only just changed something."""
        catalogue, given = self._runtime.config.catalogue, request.call.arguments
        service, place = given.get("service"), given.get("environment") or catalogue.default_environment
        names = {
            "service": service and (catalogue.service(service) or service),
            "environment": place and (catalogue.environment(place) or place),
        }
        same = [
            request.actor.client,
            request.actor.user,
            request.call.action,
            request.call.arguments | names,
            request_id,
        ]
        origin = "mcp:" + hashlib.sha256(json.dumps(same, sort_keys=True).encode()).hexdigest()[:32]
        async with self._runtime.store.read() as tx:
            last = await tx.first(Card, origin=origin)
            while last and (later := await tx.first(Card, origin=f"{origin}:{last.id}")):
                last = later
            parts = await lookups.on_card(tx, last) if last else []
        wrote = any(each.outcome and each.outcome.written for each in parts)
        if last and (request_id or not last.ended_at or (wrote and tx.now - last.ended_at < RETRY_WINDOW)):
            await self._may_still_read(last)
            return last
        return await self._calls.preview(replace(request, origin=f"{origin}:{last.id}" if last else origin))

    async def _wait(self, client: str, wanted: Wait) -> Handle:
        clock = self._runtime.clock
        until = clock.now() + timedelta(seconds=wanted.wait_seconds)
        while True:
            async with self._runtime.store.read() as tx:
                name = wanted.operation.replace("\0", "")
                operation = await tx.get(Operation, name) or await tx.get(Card, name)
            if not operation or operation.requester.client != client:
                raise Refusal("This client has no such operation. Use the handle that a change returned.")
            if operation.ended_at or clock.now() >= until:
                await self._may_still_read(operation)
                return await self._handle(operation)
            await clock.sleep(POLL)

    async def _may_still_read(self, shown: Operation | Card) -> None:
        async with self._runtime.store.read() as tx:
            operations = await lookups.on_card(tx, shown) if isinstance(shown, Card) else [shown]
        for each in operations:
            if service := self._runtime.config.services.get((each.service, each.environment)):
                await Policy(self._runtime).may_read(service, shown.requester)

    async def _of_card(self, card: Card) -> Handle:
        async with self._runtime.store.read() as tx:
            operations = asked(await lookups.on_card(tx, card))
        members = tuple([await self._handle(each) for each in operations])
        if card.is_single:
            return members[0].model_copy(update={"warnings": (*members[0].warnings, *card.plan.left_out)})
        rows = [f"{each.title}: {each.state}." for each in members]
        return Handle(
            operation=card.id,
            state=card.state,
            finished=card.ended_at is not None,
            title=card.plan.title,
            before=", ".join(dict.fromkeys(each.before for each in members)),
            after=", ".join(dict.fromkeys(each.after for each in members)),
            warnings=card.plan.left_out,
            approved_by=tuple(dict.fromkeys(user for each in members for user in each.approved_by)),
            expires_at=card.expires_at,
            summary=members[0].summary
            if card.state == "previewed"
            else " ".join(filter(None, (flat(card.progress.halted), *rows))),
            evidence=next((each.evidence for each in members if each.state == "failed"), Evidence()),
            members=members,
        )

    async def _handle(self, operation: Operation | Card) -> Handle:
        if isinstance(operation, Card):
            return await self._of_card(operation)
        async with self._runtime.store.read() as tx:
            given = await approvers(tx, operation)
        plan, outcome = operation.plan, operation.outcome
        waiting = (
            "A person must approve its card in chat." if operation.state == "previewed" else "It is approved."
        )
        return Handle(
            operation=operation.id,
            state=operation.state,
            finished=operation.state not in OPEN_STATES,
            title=subject(operation),
            before=plan.prepared.before,
            after=plan.prepared.after,
            warnings=(*filter(None, [plan.confirm]), *plan.warnings, *plan.prepared.warnings),
            approved_by=tuple(given),
            expires_at=operation.expires_at,
            summary=f"{outcome.summary}\n{operation.progress.correction}".strip()
            if outcome
            else operation.ending or f"{waiting} Call `operation` to wait for the verdict.",
            evidence=outcome.evidence if outcome else Evidence(),
        )
