"""Status, logs, history, pending, audit and App Home."""

from datetime import timedelta


async def status_shows_the_worst_first(chat):
    await chat.start()
    await chat.ask("status")
    await chat.release("crash", "failed")
    await chat.ask("status in production")
    await chat.press("alice", await chat.ask("status checkout"), "Preview rollback")


async def status_draws_a_chart(chat):
    await chat.start(verify={"error_rate": {"max": "2%"}})
    status = await chat.ask("status checkout")
    await chat.press("alice", status, "Chart")
    await chat.slack.wait_for_file(".png", timeout=60)
    chat.note("the metrics stop answering")
    chat.platform.metrics_down = True
    await chat.press("alice", status, "Chart")
    await chat.ask("status checkout")


async def logs_are_paged(chat):
    await chat.start()
    # Long lines, so that a few of them fill a page.
    chat.platform.say("checkout", lines=[f"order {n} accepted:" + " item" * 190 for n in range(1, 6)])
    logs = await chat.ask("logs checkout filter accepted")
    for label in ("Older", "Older", "Newer"):
        await chat.press("bob", logs, label)


async def logs_are_filtered_redacted_and_sent_as_a_file(chat):
    await chat.start()
    chat.platform.say("checkout", lines=["login password=" + "hunter2" * 3, *["login timed out"] * 3])
    await chat.press("alice", await chat.ask('logs checkout since 2h filter "LOGIN"'), "As a file")
    await chat.ask('logs checkout filter "hunter2"')
    await chat.ask("logs checkout", channel="#partners")


async def logs_of_a_crash_loop_mark_the_last_run(chat):
    since = chat.world.clock.now() - timedelta(minutes=5)
    chat.platform.seed("payments-api", revision="crash", since=since)
    await chat.start()
    await chat.press("alice", await chat.ask("status payments"), "Logs")


async def an_unreachable_platform_still_has_a_history(chat):
    await chat.start()
    chat.note("the platform stops answering")
    chat.platform.unreachable = True
    for request in ("status checkout", "logs checkout", "scale checkout to 4", "history checkout"):
        await chat.ask(request)


async def audit_tells_what_happened(chat):
    await chat.start()
    chat.hidden.clear()
    await chat.change("scale checkout to 4")
    await chat.ask("scale checkout to 400")
    await chat.press("bob", await chat.ask("restart checkout"), "Deny")
    await chat.ask("lock checkout load test")
    await chat.ask("unlock checkout")
    await chat.ask("audit checkout in production")


async def pending_and_app_home_show_what_is_open(chat):
    await chat.start(verify={"timeout": "10m"})
    await chat.home("bob")
    await chat.press("bob", await chat.ask("deploy payments unready to production"), "Approve")
    await chat.expect("readiness probe")
    card = await chat.ask("scale checkout to 4")
    await chat.ask("lock payments in staging load test")
    await chat.ask("pending")
    await chat.home("guest")
    await chat.home("alice")
    await chat.press("bob", await chat.home("bob"), "Approve")
    await chat.verdict(card)
