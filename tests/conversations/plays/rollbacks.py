"""What a rollback chooses, what it refuses, and when it runs by itself."""

from backends.demo import Behaviour

AUTOMATIC = {"on_failure": "rollback"}


async def a_rollback_needs_a_healthy_target(chat):
    await chat.start()
    await chat.ask("rollback checkout")
    await chat.ask("rollback checkout to v3")
    await chat.ask("rollback checkout to v1")
    await chat.release("crash", "failed")
    await chat.ask("rollback checkout to crash")
    chat.note("unready is deployed, and replaced before it is judged")
    chat.platform.deploy("checkout", revision="unready")
    await chat.world.recorded("unready", "unproven")
    await chat.release("v2", "healthy")
    await chat.ask("rollback checkout to unready")


async def a_rollback_offers_other_releases(chat):
    await chat.start()
    await chat.release("v2", "healthy")
    await chat.release("v3", "healthy")
    card = await chat.ask("roll back checkout because carts are empty")
    await chat.approve(await chat.press("alice", card, "Roll back to v2"))


async def a_second_rollback_goes_back_further(chat):
    await chat.start()
    await chat.release("v2")
    await chat.release("v3")
    await chat.change("rollback checkout")
    await chat.ask("rollback checkout")
    await chat.ask("rollback checkout to v3")
    await chat.ask("deploy checkout v3 to production")


async def a_rollback_offers_a_lock_whose_owner_hears_of_a_breach(chat):
    await chat.start()
    await chat.release("v2", "healthy")
    await chat.press("alice", await chat.change("rollback checkout"), "Lock checkout")
    await chat.release("v3", "healthy", tool="helm")


async def a_rollback_undoes_a_bad_edit(chat):
    await chat.start()
    await chat.release("v2")
    chat.note("POOL is edited with k9s")
    chat.platform.edit_env("checkout", env={"POOL": "0"}, tool="k9s", behaviour=Behaviour(fault="crash"))
    await chat.expect("is failing")
    await chat.change("rollback checkout")
    await chat.ask("history checkout")


async def a_rollback_keeps_a_settled_edit_unless_told(chat):
    await chat.start()
    await chat.release("v2")
    chat.note("POOL is edited with kubectl")
    chat.platform.edit_env("checkout", env={"POOL": "50"})
    await chat.world.recorded("v2", "healthy")
    chat.skip(minutes=16)
    await chat.world.recorded("v2", "stable")
    await chat.press("alice", await chat.ask("rollback checkout"), "Drop the edits too")


async def crossing_a_barrier_needs_the_name_typed(chat):
    await chat.start()
    await chat.release("v2", barrier="dropped orders.total")
    await chat.ask("history checkout")
    await chat.ask("deploy checkout v1 to production")
    card = await chat.ask("rollback checkout")
    await chat.press("bob", card, "Approve")
    await chat.form("bob")
    await chat.submit("bob", confirm="checkout")
    await chat.verdict(card)


async def a_rollback_beside_a_canary_asks_which(chat):
    await chat.start()
    await chat.change("deploy checkout v2 to production canary 1")
    await chat.press("alice", await chat.ask("rollback checkout"), "Roll back the main workload instead")
    await chat.release("crash", "failed")
    question = await chat.ask("rollback checkout")
    await chat.press("alice", question, "Roll back the canary")
    await chat.press("alice", question, "Roll back the main workload")


async def a_failed_deploy_is_rolled_back_automatically(chat):
    await chat.start(verify=AUTOMATIC)
    await chat.change("deploy checkout crash to production")
    await chat.expect("Rollback of checkout in production succeeded")


async def a_regression_is_rolled_back_automatically(chat):
    await chat.start(verify=AUTOMATIC)
    await chat.change("deploy checkout v2 to production")
    chat.skip(minutes=5)
    chat.note("its pods begin to crash")
    chat.platform.misbehave("checkout", behaviour=Behaviour(fault="crash"))
    await chat.expect("Rollback of checkout in production succeeded")


async def an_automatic_rollback_stops_at_a_barrier(chat):
    chat.platform.revisions["v2"] = Behaviour(fault="crash", after=60)
    await chat.start(verify=AUTOMATIC)
    await chat.change("deploy checkout v2 to production")
    chat.note("a barrier is set on v2")
    chat.platform.set_barrier("checkout", reason="migration 42")
    chat.skip(minutes=5)
    await chat.expect("I did not roll back")


async def with_nothing_healthy_no_rollback_is_promised(chat):
    chat.platform.seed("checkout", revision="crash")
    await chat.start(verify=AUTOMATIC)
    await chat.change("deploy checkout oom to production")
