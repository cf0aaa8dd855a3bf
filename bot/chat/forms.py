"""The forms that the bot opens."""

from collections.abc import Mapping

from bot.actions.base import Action, Actions
from bot.actions.slots import Excluding, Since, Slot
from bot.domain.calls import EXCLUDING, Catalogue
from bot.domain.replies import Form, Input, Refusal, bold, joined, text
from bot.operations.approvals import Confirmation


def approval_form(asked: Confirmation, *, break_glass: bool) -> Form:
    inputs = []
    if break_glass:
        inputs.append(
            Input(id="reason", label="Why can this not wait?", hint="Everyone in the channel will see this.")
        )
    if asked.risk:
        inputs.append(Input(id="confirm", label=f'Type "{asked.name}" to confirm', must_be=asked.name))
    return Form(
        title="Break glass" if break_glass else "Confirm the change",
        submit="Approve alone" if break_glass else "Approve",
        intro=joined(each for each in (bold(asked.title), asked.movement, asked.risk) if each),
        inputs=tuple(inputs),
    )


def request_form(catalogue: Catalogue, actions: Actions) -> Form:
    every = [slot for action in actions.values() for slot in action.slots]
    own = {field.id: field for slot in every if (field := slot.form_field(catalogue))}
    *hints, last = dict.fromkeys(slot.hint for action in actions.values() if (slot := _detail(action)))
    hint = f"{', '.join(hints)}, or {last}." if hints else f"{last}."
    hint += ' A rollback also takes "last-change", and it or a history "since 14:00".'
    return Form(
        title="Ask Handrail",
        submit="Continue",
        intro=text("A change gets a preview first. Nothing happens until someone approves it."),
        inputs=(
            Input(id="action", label="What", options=tuple(actions)),
            *own.values(),
            Input(id="detail", label="Detail", optional=True, hint=hint[0].upper() + hint[1:]),
        ),
    )


def as_command(action: Action, answers: Mapping[str, str]) -> str:
    """The exact command that the request form stands for. What it lacks is asked for afterwards."""
    detail, parts = _detail(action), [action.name]
    if action.slot(Since) and answers.get("detail", "").lower().startswith("since "):
        detail, parts = None, [action.name, answers.get("service", ""), answers["detail"]]
        answers = {name: value for name, value in answers.items() if name != "service"}
    if answers.get(EXCLUDING, "").strip() and not action.slot(Excluding):
        raise Refusal(f"{action.name} cannot leave anything out. Send it with Leave out empty.")
    for slot in action.environment_last:
        if answer := answers.get("detail" if slot is detail else slot.name, "").strip():
            parts.append(slot.from_form(answer))
    return " ".join(parts)


def _detail(action: Action) -> Slot | None:
    return next((slot for slot in action.slots if slot.hint), None)
