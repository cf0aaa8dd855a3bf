"""What a sentence may ask of the bot itself. A lock or an incident is only offered, as its exact command."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated

from bot.actions import slots
from bot.actions.base import Action, Actions, Arguments
from bot.domain.calls import Call

ASK, CANCEL, HELP = "ask", "cancel", "help"


@dataclass(frozen=True, kw_only=True)
class Until(slots.Time):
    description: str = 'When it ends, such as "18:00"'

    def spell(self, value: object) -> str:
        return f"until {value}"


class _Subject(Arguments):
    service: Annotated[str | None, slots.Service(description="Leave out for a whole environment")] = None
    environment: Annotated[str | None, slots.Environment()] = None
    excluding: Annotated[str | None, slots.Excluding()] = None


class _Lock(_Subject):
    duration_seconds: Annotated[int | None, slots.Duration(most=timedelta(days=30), endless=False)] = None
    until: Annotated[str | None, Until()] = None


class _Incident(Arguments):
    step: Annotated[str, slots.Choice(options=("start", "end"), bare=True, question="Start or end it?")]
    service: Annotated[str | None, slots.Service()] = None
    environment: Annotated[str | None, slots.Environment()] = None


CONTROLS: Actions = {
    action.name: action
    for action in (
        Action(name="lock", summary="Stop others from changing a service for a while", arguments=_Lock),
        Action(name="unlock", summary="Lift a lock", arguments=_Subject),
        Action(name="incident", summary="Start or end an incident in this channel", arguments=_Incident),
        # A small model is spared these two, which are seldom asked for in a sentence.
        Action(
            name="locks", summary="List locks and freezes", arguments=Arguments, is_set_up=lambda _: False
        ),
        Action(
            name="handover",
            summary="List all that is in force",
            arguments=Arguments,
            is_set_up=lambda _: False,
        ),
        Action(name=CANCEL, summary="Withdraw the card that is waiting in this thread", arguments=Arguments),
        Action(name=HELP, summary="Say what the bot can do", arguments=Arguments),
    )
}


def command(call: Call) -> str:
    given = call.arguments
    if given.get("step") == "end":
        return "incident end"
    if "service" not in given and call.action in (
        "lock",
        "unlock",
    ):  # the environment takes the service's place
        given = given | {"service": given.get("environment"), "environment": None}
    return CONTROLS[call.action].described(given)
