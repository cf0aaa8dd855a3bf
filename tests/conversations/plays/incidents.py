"""Incident channels and alerts."""

from tests.alerts.webhooks import alert, alerting, send


async def _start_with_alerts(chat):
    await alerting(chat.world)
    await chat.first_looks()


async def _alert(chat, words, *alerts, **options):
    chat.note(f"Alertmanager sends {alerts[0]['status']}")
    await send(chat.world, *alerts, **options)
    return await chat.expect(words, channel="#ops")


async def an_incident_runs_from_start_to_postmortem(chat):
    await chat.start()
    await chat.release("crash", "failed", tool="helm")
    await chat.ask("incident start checkout in production 500s at payment", channel="#incident")
    await chat.ask("incident note the failover began", "carol", "#incident")
    chat.skip(minutes=2)  # the timeline is sorted by time, so a tie could go either way
    await chat.say("the pool is exhausted", "dave", "#incident")
    chat.note("alice chooses Add to timeline on that message")
    await chat.slack.shortcut("alice", chat.slack.messages("#incident", by="dave")[0], "add_to_timeline")
    await chat.expect("Added to the timeline", to="alice")
    await chat.approve(await chat.ask("rollback", channel="#incident"))
    await chat.ask("incident timeline", channel="#incident")
    await chat.command("incident end", "bob", "#incident")
    await chat.slack.wait_for_file("postmortem")


async def an_incident_holds_other_peoples_deploys(chat):
    await chat.start()
    opening = await chat.command("incident start checkout", channel="#incident")
    await chat.press("alice", opening, "Status")
    await chat.press("alice", opening, "Hold")
    await chat.ask("deploy checkout v2 to production", "dave")
    await chat.ask("restart checkout", "dave")
    await chat.ask("deploy checkout v2 to production")
    await chat.ask("incident release", channel="#incident")
    await chat.ask("deploy checkout v3 to production", "dave")


async def changes_from_elsewhere_are_mirrored_into_an_incident(chat):
    await chat.start()
    await chat.change("restart checkout")
    await chat.command("incident start checkout slow carts", channel="#incident")
    await chat.change("scale checkout to 4")
    await chat.release("v2", "healthy", tool="helm")
    chat.note("checkout is scaled to 6 with kubectl")
    chat.platform.scale("checkout", replicas=6)
    await chat.expect("scaled from 4 to 6")


async def incident_commands_that_are_refused(chat):
    await chat.start()
    await chat.ask("incident end")
    await chat.ask("incident start")
    await chat.ask("incident start payments")
    await chat.ask("incident start checkout")
    await chat.ask("incident note")
    await chat.say("incident start checkout", channel="alice")


async def an_alert_names_its_likely_cause_and_resolves(chat):
    await _start_with_alerts(chat)
    await chat.release("oom", "failed", tool="helm")
    labels = {"service": "checkout", "severity": "critical"}
    firing = await _alert(chat, "is firing", alert(**labels))
    await chat.approve(await chat.press("alice", firing, "Preview rollback"))
    await _alert(chat, "Resolved after", alert("resolved", **labels))


async def alerts_with_no_suspect_no_known_service_or_several(chat):
    await _start_with_alerts(chat)
    await _alert(chat, "is firing", alert(service="checkout"), key="one")
    await _alert(chat, "notified 2 times", alert(service="checkout"), key="one")
    await _alert(chat, "Not in my config", alert(service="search"), key="unknown")
    both = await _alert(chat, "2 services", alert(service="checkout"), alert(service="payments-api"))
    await chat.press("alice", both, "Status")


async def a_storm_of_alerts_shares_one_message(chat):
    await _start_with_alerts(chat)
    for number in range(4):
        await _alert(chat, f"about: job-{number}", alert(service=f"job-{number}"), key=str(number))
    await _alert(chat, "Alert storm", alert(service="checkout"))
