"""Deploys, promotions, canaries and restarts, and how each is judged."""

from backends.contract import Trouble
from backends.demo import Behaviour

ERROR_RATE = {"error_rate": {"max": "2%"}}
LATENCY = {"gates": {"p99": {"query": "latency", "max": 0.5}}}
NO_CHARTS = {"charts": False}
# Too long to end by itself, so a rollout stays open until the play skips ahead.
PATIENT = {"timeout": "10m"}


async def _begin(chat, request, progress):
    card = await chat.ask(request)
    await chat.press("bob", card, "Approve")
    await chat.expect(progress)
    return card


def _canary(chat, revision):
    return chat.change(f"deploy checkout {revision} to production canary 1")


async def a_deploy_holds_and_succeeds(chat):
    await chat.start(verify=PATIENT | {"hold": "2m"})
    card = await _begin(chat, "deploy checkout v2 to production", "Checking that they stay so")
    await chat.press("carol", card, "Approve", stale=True)
    chat.skip(minutes=2)
    await chat.verdict(card)


async def deploying_what_runs_offers_a_restart(chat):
    await chat.start()
    await chat.approve(
        await chat.press("alice", await chat.ask("deploy checkout v1 to production"), "Restart")
    )


async def a_deploy_crashes_and_is_rolled_back(chat):
    await chat.start()
    verdict = await chat.change("deploy checkout crash to production")
    card = await chat.press("alice", verdict, "Roll back")
    await chat.press("alice", verdict, "Roll back")
    await chat.approve(card)
    await chat.ask("history checkout")
    await chat.ask("deploy checkout crash to production")


async def a_deploy_crashes_during_the_hold(chat):
    chat.platform.revisions["v2"] = Behaviour(fault="crash", after=60)
    await chat.start(verify=PATIENT | {"hold": "5m"})
    card = await _begin(chat, "deploy checkout v2 to production", "Checking that they stay so")
    chat.skip(minutes=2)
    await chat.verdict(card)


async def a_deploy_never_gets_ready(chat):
    await chat.start(verify=PATIENT)
    card = await _begin(chat, "deploy checkout unready to production", "readiness probe")
    await chat.ask("status checkout")
    chat.skip(minutes=11)
    await chat.verdict(card)


async def a_deploy_is_blocked_by_the_platform(chat):
    await chat.start(verify=PATIENT)
    card = await _begin(chat, "deploy checkout unready to production", "readiness probe")
    chat.note("the namespace runs out of quota")
    quota = Trouble(kind="quota", message="The namespace's quota allows no more pods.", hopeless=True)
    chat.platform.set_trouble("checkout", trouble=quota)
    await chat.verdict(card)


async def gates_pass_and_the_verdict_has_a_chart(chat):
    chat.platform.revisions |= dict.fromkeys(("v1", "v2"), Behaviour(values={"latency": 0.2}))
    await chat.start(verify=ERROR_RATE | LATENCY)
    await chat.change("deploy checkout v2 to production")
    await chat.slack.wait_for_file(".png", timeout=60)


async def a_failed_gate_fails_the_deploy(chat):
    chat.platform.revisions["v1"] = Behaviour(values={"latency": 0.2})
    chat.platform.revisions["slow"] = Behaviour(values={"latency": 0.9})
    await chat.start(verify=ERROR_RATE | LATENCY, defaults=NO_CHARTS)
    await chat.change("deploy checkout errors to production")
    await chat.change("deploy checkout slow to production")


async def inconclusive_gates_leave_a_deploy_unverified(chat):
    await chat.start(verify=ERROR_RATE | PATIENT | {"on_failure": "rollback"}, defaults=NO_CHARTS)
    card = await _begin(chat, "deploy checkout idle to production", "Waiting for the gates")
    chat.skip(minutes=11)
    await chat.verdict(card)
    await chat.ask("status checkout")


async def a_deploy_regresses_after_its_verdict(chat):
    chat.platform.revisions["v2"] = Behaviour(error_rate=0.3, after=60)
    await chat.start(verify=ERROR_RATE, defaults=NO_CHARTS)
    await chat.change("deploy checkout v2 to production")
    chat.skip(minutes=5)
    await chat.press("alice", await chat.expect("regressed"), "Roll back")


async def a_deploy_is_superseded_from_outside(chat):
    await chat.start(verify=PATIENT)
    card = await _begin(chat, "deploy checkout unready to production", "readiness probe")
    chat.note("v3 is deployed with helm")
    chat.platform.deploy("checkout", revision="v3", tool="helm")
    await chat.verdict(card)


async def a_stale_card_is_previewed_again(chat):
    await chat.start()
    card = await chat.ask("deploy checkout v2 to production")
    await chat.release("v3", "healthy")
    await chat.approve(card)
    await chat.approve(await chat.expect("replaces a stale preview"))


async def a_write_is_refused_or_its_answer_is_lost(chat):
    await chat.start()
    chat.note("the platform will refuse the next write")
    chat.platform.refuse_next_write()
    await chat.change("deploy checkout v2 to production")
    chat.note("the platform will lose the next write, and not know whether it landed")
    chat.platform.lose_next_answer(landed=False, knowable=False)
    await chat.change("deploy checkout v2 to production")


async def a_busy_service_takes_a_scale_up_and_a_rollback(chat):
    await chat.start(verify=PATIENT | {"hold": "5m"})
    waiting = await chat.ask("restart checkout")
    await _begin(chat, "deploy checkout v2 to production", "Checking that they stay so")
    await chat.ask("deploy checkout v3 to production")
    await chat.ask("scale checkout to 2")
    await chat.press("bob", waiting, "Approve")
    await chat.change("scale checkout to 4")
    await chat.expect("4 of 4 pods ready. Checking")
    rollback = await _begin(
        chat, "rollback checkout", "will be replaced.\nRunning. 4 of 4 pods ready. Checking"
    )
    chat.skip(minutes=5)
    await chat.verdict(rollback)


async def a_promotion_waits_until_staging_is_stable(chat):
    await chat.start()
    await chat.release("v2", "healthy", "staging")
    await chat.ask("promote checkout from staging to production")
    chat.skip(minutes=16)
    await chat.world.recorded("v2", "stable", environment="staging")
    await chat.change("promote checkout from staging")


async def a_canary_is_promoted(chat):
    await chat.start(verify=ERROR_RATE, defaults=NO_CHARTS)
    verdict = await _canary(chat, "v2")
    await chat.ask("status checkout")
    chat.skip(minutes=31)
    await chat.approve(await chat.press("alice", await chat.expect("has been running"), "Promote"))
    await chat.press("alice", verdict, "Promote")
    await chat.press("alice", verdict, "Roll back")


async def a_canary_fails_its_gate_and_is_removed(chat):
    await chat.start(verify=ERROR_RATE, defaults=NO_CHARTS)
    await _canary(chat, "errors")
    await chat.change("rollback checkout")


async def a_canary_crashes_after_its_verdict(chat):
    chat.platform.revisions["v2"] = Behaviour(fault="crash", after=60)
    await chat.start()
    verdict = await _canary(chat, "v2")
    chat.skip(minutes=5)
    await chat.expect("regressed")
    await chat.press("alice", await chat.press("alice", verdict, "Promote"), "Cancel")
    chat.skip(minutes=30)
    await chat.expect("has been running")


async def a_canary_with_late_errors_is_warned_of(chat):
    chat.platform.revisions["v2"] = Behaviour(error_rate=0.3, after=60)
    await chat.start(verify=ERROR_RATE, defaults=NO_CHARTS)
    verdict = await _canary(chat, "v2")
    chat.skip(minutes=5)
    await chat.expect("regressed")
    await chat.press("alice", verdict, "Promote")


async def a_failed_canary_is_removed_automatically(chat):
    chat.platform.revisions["v2"] = Behaviour(fault="crash", after=60)
    await chat.start(verify={"on_failure": "rollback"})
    await _canary(chat, "crash")
    await chat.expect("The canary is gone")
    await _canary(chat, "v2")
    chat.skip(minutes=5)
    await chat.expect("The canary is gone")


async def restarting_a_crash_loop_shows_the_cause(chat):
    await chat.start()
    await chat.release("crash", "failed")
    card = await chat.ask("restart checkout")
    await chat.press("bob", card, "Approve")
    await chat.form("bob")
    await chat.submit("bob", confirm="checkout")
    await chat.verdict(card)
    await chat.press("alice", await chat.ask("restart checkout"), "Roll back instead")


async def sync_is_paused_for_a_deploy_and_resumed(chat):
    chat.platform.set_owner("checkout", owner="Argo CD application shop", can_pause=True)
    chat.platform.set_owner("payments-api", owner="Flux")
    await chat.start()
    await chat.ask("scale payments to 4")
    refusal = await chat.ask("deploy checkout v2 to production")
    verdict = await chat.approve(await chat.press("alice", refusal, "Preview with sync paused"))
    chat.skip(minutes=31)
    reminder = await chat.expect("is still paused")
    await chat.press("dave", reminder, "Resume sync")
    await chat.press("bob", reminder, "Resume sync")
    await chat.expect("Automatic sync is on again")
    await chat.press("bob", verdict, "Resume sync")


async def outside_releases_that_fail_are_announced(chat):
    await chat.start(verify=ERROR_RATE, defaults=NO_CHARTS)
    await chat.release("oom", "failed", tool="helm")
    await chat.release("errors", "failed")
    await chat.press("alice", chat.slack.messages("#incident")[-1], "Roll back")


async def an_outside_release_never_gets_ready(chat):
    await chat.start(verify=PATIENT)
    chat.platform.startup = 0  # or the skip could come before Handrail has seen a probe fail
    chat.note("unready is deployed with kubectl")
    chat.platform.deploy("checkout", revision="unready")
    await chat.world.recorded("unready", "unproven")
    chat.skip(minutes=11)
    await chat.expect("is failing")


async def an_outside_release_regresses(chat):
    await chat.start()
    await chat.release("v2", "healthy")
    chat.skip(minutes=5)
    chat.note("its pods begin to crash")
    chat.platform.misbehave("checkout", behaviour=Behaviour(fault="crash"))
    await chat.expect("regressed")
