"""The forms that the bot opens."""

from collections.abc import Mapping

from bot.actions import ACTIONS
from bot.cards.previews import movement, subject
from bot.domain.calls import Catalogue
from bot.domain.replies import Form, Input, bold, text
from bot.store.tables import Operation


def approval_form(operation: Operation, *, break_glass: bool) -> Form:
    plan, inputs = operation.plan, []
    if break_glass:
        inputs.append(
            Input(id="reason", label="Why can this not wait?", hint="Everyone in the channel will see this.")
        )
    if plan.confirm:
        inputs.append(
            Input(id="confirm", label=f'Type "{operation.service}" to confirm', must_be=operation.service)
        )
    return Form(
        title="Break glass" if break_glass else "Confirm the change",
        submit="Approve alone" if break_glass else "Approve",
        intro=text(
            bold(subject(operation)), "\n", movement(plan), f"\n{plan.confirm}" if plan.confirm else ""
        ),
        inputs=tuple(inputs),
    )


def request_form(catalogue: Catalogue) -> Form:
    return Form(
        title="Ask Handrail",
        submit="Continue",
        intro=text("A change gets a preview first. Nothing happens until someone approves it."),
        inputs=(
            Input(id="action", label="What", options=tuple(ACTIONS)),
            Input(id="service", label="Service", options=tuple(sorted(catalogue.services))),
            Input(id="environment", label="Environment", options=tuple(catalogue.environments)),
            Input(
                id="detail",
                label="Detail",
                optional=True,
                hint=(
                    "A revision to deploy or roll back to, a number of replicas, or text to find in the logs."
                ),
            ),
        ),
    )


def as_command(answers: Mapping[str, str]) -> str:
    """The exact command that the request form stands for."""
    action, detail = answers.get("action", ""), answers.get("detail", "").strip()
    fields = ACTIONS[action].arguments.model_fields if action in ACTIONS else {}
    if "filter" in fields and detail:
        detail = f'filter "{detail}"'
    elif ("replicas" in fields or "target" in fields) and detail:
        detail = f"{'by' if detail[0] in '+-' else 'to'} {detail}"
    elif "revision" not in fields:
        detail = ""
    return " ".join(filter(None, (action, answers.get("service"), detail, "in", answers.get("environment"))))
