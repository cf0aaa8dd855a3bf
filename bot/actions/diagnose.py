"""What is wrong with a service, why, and what would fix it. With no service, it ranks them all."""

from typing import Annotated

from backends.cancellation import gather
from backends.contract import BackendError
from bot.actions import base, slots
from bot.actions.base import ReadAction, Report
from bot.actions.view import CoreView, EstateView
from bot.domain.calls import call_on
from bot.domain.diagnosis import Diagnosis, cause_parts, fix_buttons, recent
from bot.domain.quantities import counted
from bot.domain.replies import Part, Reply, Tone, bold, call_button, line, note, text
from bot.domain.summaries import STATES, UNWELL_STATES, ServiceSummary, summarize

MOST_DIAGNOSED = 25
MOST_SHOWN = 10


class Arguments(base.Arguments):
    service: Annotated[str | None, slots.Service(description="Leave out to rank every service")] = None
    environment: Annotated[str | None, slots.Environment(sample="staging")] = None


class Diagnosed(ServiceSummary, Diagnosis, Report):
    def reply(self) -> Reply:
        parts: list[Part] = []
        for at, cause in enumerate(self.causes):
            told, *rest = cause_parts(cause, "Also" if at else "Likeliest cause")
            own = fix_buttons([each for each in cause.fixes if each not in self.causes[0].fixes])
            parts += [line(told.text, buttons=own), *rest]
        if not self.causes and self.detail:
            parts.append(line(self.detail))
        if self.changes:
            parts.append(line(bold("What changed"), "\n", "\n".join(self.changes)))
        if self.checked and not self.causes:
            parts.append(note(f"Checked: {', '.join(self.checked)}."))
        if self.unread:
            parts.append(note("\n".join(f"Not checked: {each}." for each in self.unread)))
        found = counted(len(self.causes), "cause") if self.causes else "no fault"
        verdict = f"is {self.state}, and I found {found}" if self.checked else "could not be read"
        return Reply(
            title=text(bold(f"{self.service} in {self.environment} {verdict}")),
            tone=self.tone,
            parts=tuple(parts),
            buttons=tuple(fix_buttons(self.causes[0].fixes) if self.causes else ()),
        )

    @property
    def tone(self) -> Tone:
        if self.state in ("down", "failing"):
            return "alarm" if self.state == "down" else "bad"
        return "unsure" if self.causes or self.state in UNWELL_STATES else "good"

    def row(self) -> Part:
        cause = self.causes[0] if self.causes else None
        buttons = fix_buttons(cause.fixes[:1]) if cause else []
        return line(
            bold(self.service), f" in {self.environment} is "
            f"{self.state}. ", cause.summary if cause else self.detail,
            buttons=[*buttons, call_button("diagnose", "Diagnose", call_on(self, "diagnose"))],
        )  # fmt: skip


class Ranking(Report):
    services: tuple[Diagnosed, ...]  # those with something wrong, worst first
    diagnosed: int
    by_state_alone: int  # the rest, which are no worse

    def reply(self) -> Reply:
        parts = [each.row() for each in self.services[:MOST_SHOWN]]
        if rest := self.services[MOST_SHOWN:]:
            parts.append(note(f"And {', '.join(each.service for each in rest)}."))
        others = (
            f" {self.by_state_alone} more are no worse, by their state alone." if self.by_state_alone else ""
        )
        parts.append(note(f"I diagnosed {counted(self.diagnosed, 'service')}.{others}"))
        title = (
            f"Something is wrong with {counted(len(self.services), 'service')}"
            if self.services
            else "I found no fault"
        )
        return Reply(
            title=text(bold(title)),
            tone=self.services[0].tone if self.services else "good",
            parts=tuple(parts),
        )


async def read(arguments: Arguments, view: CoreView) -> Diagnosed:
    name, place = view.service.name, view.service.environment
    try:
        history, errors = await gather(view.catch_up(), view.service_errors())
    except BackendError as error:
        past = recent(await view.changes(), view.now)
        return Diagnosed(service=name, environment=place, state="unknown", detail=str(error), changes=past)
    summary = summarize(name, place, await view.observe(), history.live, errors)
    return Diagnosed(**dict(summary), **dict(await view.diagnose(history, errors, True)))


async def survey(arguments: Arguments, view: EstateView) -> Ranking:
    every = sorted(await view.summaries(), key=lambda each: STATES.index(each.state))
    worst = every[:MOST_DIAGNOSED]
    found = [
        Diagnosed(**dict(each), **dict(own))
        for each, own in zip(worst, await gather(*map(view.diagnose, worst)), strict=True)
    ]
    wrong = [each for each in found if each.causes or each.state in UNWELL_STATES]
    wrong.sort(key=lambda each: (each.state != "down", -each.causes[0].weight if each.causes else -50))
    return Ranking(services=tuple(wrong), diagnosed=len(worst), by_state_alone=len(every) - len(worst))


EXAMPLES = (
    "why is checkout failing?",
    "what's wrong?",
    "what is wrong with mailer?",
    "why is checkout slow?",
    "why does the api keep crashing?",
    "what's causing the 500s on cart?",
    "figure out why mailer is down",
    "troubleshoot the api",
    "why won't the cart pods start?",
    "investigate checkout",
    "find the root cause",
    "what broke cart?",
)

ACTION = ReadAction(
    name="diagnose",
    summary="Say why a service is unwell, and offer the fix",
    arguments=Arguments,
    examples=EXAMPLES,
    read=read,
    reports=(Diagnosed, Ranking),
    survey=survey,
)
