"""Scaling now, for a while and at a set time."""

from datetime import timedelta
from zoneinfo import ZoneInfo


async def _scheduled(chat, request):
    """Carol asks at 05:00 in Tokyo, her time zone, whenever the test runs."""
    now = chat.world.clock.now().astimezone(ZoneInfo("Asia/Tokyo"))
    five = now.replace(hour=5, minute=0, second=0, microsecond=0) + timedelta(days=1)
    chat.world.skip(seconds=(five - now).total_seconds())
    await chat.start()
    chat.note("it is 05:00 for carol")
    card = await chat.ask(request, "carol")
    await chat.press("bob", card, "Approve")
    return card


async def a_scale_goes_up_and_down(chat):
    chat.platform.set_autoscaler("payments-api", bounds=(2, 4))
    await chat.start()
    await chat.change("scale checkout by +3")
    await chat.change("scale checkout to 2")
    await chat.change("scale payments to 6")
    await chat.ask("status payments")


async def a_scale_outside_the_bounds_is_refused(chat):
    await chat.start(services={"payments-api": {"replicas": None}})
    for request in ("checkout to 400", "checkout by -9", "checkout to 3", "payments to 4"):
        await chat.ask(f"scale {request}")


async def scaling_to_zero_needs_the_name_typed(chat):
    await chat.start()
    card = await chat.ask("scale checkout to 0")
    await chat.press("bob", card, "Approve")
    await chat.form("bob")
    await chat.submit("bob", confirm="payments")
    await chat.submit("bob", confirm="checkout")
    await chat.verdict(card)
    await chat.ask("status checkout")
    await chat.ask("restart checkout")
    await chat.change("deploy checkout v2 to production")


async def a_scale_up_fails_when_the_new_pods_crash(chat):
    chat.platform.seed("checkout", revision="crash")
    await chat.start()
    # Or the verdict would count only the pods that happened to have started.
    chat.platform.startup = 0
    await chat.change("scale checkout to 4")


async def a_timed_scale_is_extended_and_put_back(chat):
    await chat.start()
    await chat.change("scale checkout to 6 for 2h")
    chat.skip(minutes=111)
    warning = await chat.expect("goes back to")
    await chat.press("dave", warning, "Extend")
    asked = await chat.press("alice", warning, "Extend")
    await chat.press("bob", asked, "Extend")
    await chat.press("bob", warning, "Extend", stale=True)
    chat.skip(minutes=120)
    await chat.expect("goes back to")
    chat.skip(minutes=10)
    await chat.expect("succeeded after")


async def a_timed_change_is_extended_to_a_week_at_most(chat):
    await chat.start()
    await chat.change("scale checkout to 2 for 4d")
    chat.skip(hours=95, minutes=51)
    warning = await chat.expect("goes back to")
    await chat.press("bob", warning, "Extend")
    chat.skip(minutes=10)
    await chat.expect("succeeded after")


async def a_timed_scale_that_someone_changed_is_left_alone(chat):
    await chat.start()
    await chat.change("scale checkout to 6 for 2h")
    chat.note("checkout is scaled to 9 with kubectl")
    chat.platform.scale("checkout", replicas=9)
    chat.skip(hours=3)
    await chat.expect("has ended early")


async def a_scheduled_scale_runs_at_its_time(chat):
    card = await _scheduled(chat, "scale checkout to 10 at 08:00 for 3h")
    await chat.ask("scheduled")
    chat.skip(hours=3)
    await chat.verdict(card)


async def a_scheduled_scale_is_not_run_late(chat):
    card = await _scheduled(chat, "scale checkout to 10 at 08:00")
    chat.note("Handrail is down")
    await chat.world.stop()
    chat.skip(hours=4)
    await chat.world.start()
    await chat.verdict(card)


async def a_scheduled_scale_meets_a_lock(chat):
    card = await _scheduled(chat, "scale checkout to 10 at 08:00")
    await chat.ask("lock checkout for 1d load test")
    chat.skip(hours=3)
    await chat.expect("is due, and waits")
    await chat.ask("scheduled")
    await chat.ask("unlock checkout")
    await chat.verdict(card)


async def a_put_back_waits_for_a_lock(chat):
    await chat.start()
    await chat.change("scale checkout to 6 for 2h")
    await chat.ask("scheduled")
    await chat.ask("lock checkout for 1d load test", "carol")
    chat.skip(hours=3)
    await chat.expect("and that waits")
    await chat.ask("scheduled")
    await chat.ask("unlock checkout", "carol")
    await chat.expect("3 of 3 pods ready")


async def a_scheduled_scale_is_cancelled_from_the_list(chat):
    await _scheduled(chat, "scale checkout to 10 at 08:00")
    await chat.press("carol", await chat.ask("pending"), "Cancel")
    await chat.ask("pending")
