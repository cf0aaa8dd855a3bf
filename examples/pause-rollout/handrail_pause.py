"""Pause a Deployment's rollout, for good or for a while, and let it go on."""

from datetime import timedelta
from typing import Annotated

from bot.api import ChangeAction, ProposedChange, ServiceArguments, ServiceView, SetFields, slots

PAUSED = ("spec", "paused")


class PauseArguments(ServiceArguments):
    duration_seconds: Annotated[int | None, slots.Duration(description="Unpause after this")] = None


async def pause(arguments: PauseArguments, view: ServiceView) -> ProposedChange:
    seen, seconds = await view.observe(), arguments.duration_seconds
    serving = dict.fromkeys(each.version.revision for each in (*seen.previous, seen.live) if each.ready)
    return ProposedChange(
        verb="Pause the rollout of",
        change=SetFields(fields={PAUSED: True}),
        notes=("While it is paused, no deploy, restart or rollback replaces a pod.",),
        warnings=(f"{' and '.join(serving)} will serve side by side.",) if len(serving) > 1 else (),
        revert_after=timedelta(seconds=seconds) if seconds else None,
    )


async def unpause(arguments: ServiceArguments, view: ServiceView) -> ProposedChange:
    seen = await view.observe()
    return ProposedChange(
        verb="Unpause the rollout of",
        change=SetFields(fields={PAUSED: False}),
        notes=(f"Every pod will run {seen.live.version.revision}, with any edit made during the pause.",),
        verify_rollout=True,  # the write alone says nothing about the pods that it lets in
    )


ACTIONS = (
    ChangeAction(
        name="pause",
        summary="Stop a rollout where it is, optionally for a while",
        arguments=PauseArguments,
        examples=("pause the checkout rollout", "halt the rollout of cart", "stop rolling out the api"),
        needs=SetFields,
        propose=pause,
    ),
    ChangeAction(
        name="unpause",
        summary="Let a paused rollout go on",
        examples=("unpause cart", "let the api rollout continue", "carry on with the checkout rollout"),
        needs=SetFields,
        propose=unpause,
    ),
)
