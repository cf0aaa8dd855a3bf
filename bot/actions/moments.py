"""Turns "since 14:00" into a moment, or into a question."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from bot.actions.slots import Since
from bot.actions.slots.times import FURTHEST_BACK
from bot.domain.calls import Call
from bot.domain.replies import Refusal, call_button


def moment_of(call: Call, now: datetime, timezone: str) -> datetime:
    since = call.arguments["since"]
    found = Since.moments(since, now, timezone)
    if len(found) == 1 and found[0] <= now:
        if now - found[0] > FURTHEST_BACK:
            raise Refusal(f"I look back {FURTHEST_BACK.days} days at most. Give a later time.")
        return found[0]
    ahead, zone = found[0] > now, ZoneInfo(timezone)
    if ahead and found[0] - now > timedelta(days=1):
        raise Refusal(f"{since} is still to come. Give a time that has passed.")
    choices = [each - timedelta(days=1) for each in found] if ahead else found
    raise Refusal(
        f"It is {now.astimezone(zone):%H:%M} for you, and {since} is still to come. Do you mean yesterday?"
        if ahead
        else f"{since} has come twice. Which do you mean?",
        buttons=[
            call_button(
                "since",
                f"Since {each.astimezone(zone):%a %H:%M %Z}",
                call.with_arguments(since=each.isoformat()),
            )
            for each in choices
        ],
    )
