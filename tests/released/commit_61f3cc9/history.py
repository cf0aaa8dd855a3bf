"""What people did with the release before it stopped. Each service has one situation, so none holds another.

make.py played this while 61f3cc9 was the latest release. It stays as the account of the fixtures.
"""

from tests.alerts.webhooks import alert, send
from tests.released.clock import set_time
from tests.released.installation import ENVIRON
from tests.released.recording import BEGAN, Recording

PLAIN = ("search", "auth", "cart", "mailer", "frontend", "billing", "images", "reports", "exports", "ledger")
CONFIG = {
    "alerts": {"channel": "C0OPS00000"},
    "environments": {"production": {"break_glass": ["U0CAROL000"]}},
    "services": {
        **{name: {"only_in": ["production"]} for name in ("checkout", *PLAIN)},
        "payments-api": {"only_in": ["production"], "verify": {"error_rate": {"max": "2%"}}},
    },
}


class History(Recording):
    async def play(self):
        set_time(self.world, self.url, BEGAN)
        for service in CONFIG["services"]:
            self._outside("seed", service)
        self.world.environ |= ENVIRON
        await self.world.start(database=self.url, **CONFIG)
        for service in CONFIG["services"]:
            await self.world.recorded("v1", "stable", service=service)
        await self._releases()
        await self._move_to(minutes=60)
        self.messages["timed scale"] = await self._change("scale cart to 6 for 30m")
        await self._move_to(minutes=75)
        await self._incident()
        await self._canary_and_paused_sync()
        await self._move_to(minutes=81)
        self.messages["extend"] = await self.world.slack.wait_for(button="extend")
        await self._lock_and_schedule()
        await self._reads()
        await self._open_cards()
        await self._open_forms()
        await self.world.quiet()

    async def _releases(self):
        await self._change("deploy checkout v2 to production")
        for revision, minutes in (("v2", 17), ("v3", 34)):
            for service in ("search", "auth"):
                self._outside("deploy", service, revision=revision, tool="helm")
                await self.world.recorded(revision, service=service)
            await self._move_to(minutes=minutes)
            for service in ("search", "auth"):
                await self.world.recorded(revision, "stable", service=service)
        self._outside("edit_env", "checkout", env={"POOL_SIZE": "20"})
        await self.world.recorded("v2", "healthy")
        await self._change("restart images")
        await self._move_to(minutes=51)
        await self.world.recorded("v2", "stable")

    async def _incident(self):
        world = self.world
        assert "failed" in (await world.change("deploy checkout crash to production")).text
        await send(world, alert(service="checkout", environment="production"))
        self.messages["alert"] = await world.slack.wait_for("HighErrorRate is firing", channel="#ops")
        await world.slack.say("alice", "#incident", "@Handrail incident start checkout 500s at payment")
        self.messages["incident"] = await world.slack.wait_for(button="incident_hold")
        await world.ask("incident note the pool is exhausted", "carol", "#incident")
        self.messages["rolled back"] = await world.change("rollback checkout")

    async def _canary_and_paused_sync(self):
        world = self.world
        self.messages["canary verdict"] = await world.change("deploy frontend v2 to production canary 1")
        self._outside("set_owner", "ledger", owner="Argo CD", can_pause=True)

        async def deploy_paused(revision):
            refusal = await world.ask(f"deploy ledger {revision} to production")
            return await world.approve(await world.press("alice", refusal, "pause_sync"))

        verdict = await deploy_paused("v2")
        await world.slack.click("bob", verdict, "resume")
        await world.slack.wait_for("Automatic sync is on again", thread=verdict)
        self.messages["paused sync"] = await deploy_paused("v3")

    async def _lock_and_schedule(self):
        await self.world.ask("lock payments for 2h database migration")
        # 15:40 UTC, since alice is in New York.
        card = self.messages["scheduled scale"] = await self.world.card("scale mailer to 8 at 10:40")
        await self.world.slack.click("bob", card, "approve")
        await self.world.slack.wait_for("Scheduled", thread=card)

    async def _reads(self):
        lines = [f"order {number:03} accepted from the queue" for number in range(120)]
        self.world.platform.say("payments-api", lines=lines)  # not replayed: pages come from the database
        self.messages["logs"] = await self.world.ask("logs payments filter accepted")
        self.messages["status"] = await self.world.ask("status payments")
        self.messages["question"] = await self.world.ask("scale reports by 2")

    async def _open_cards(self):
        for name, text in {
            "deploy": "deploy checkout v3 to production",
            "canary deploy": "deploy billing v2 to production canary 1",
            "routine rollback": "rollback search",
            "chosen rollback": "rollback auth to v1",
            "canary removal": "rollback frontend",
            "restart": "restart images",
            "scale-up": "scale reports to 4",
            "scale-down": "scale exports to 2",
            "scale to zero": "scale exports to 0",
        }.items():
            self.messages[name] = await self.world.card(text)

    async def _open_forms(self):
        slack = self.world.slack
        await slack.click("bob", self.messages["scale to zero"], "approve")
        self.forms["approve"] = await slack.wait_for_modal("bob")
        await slack.click("carol", self.messages["restart"], "break_glass")
        self.forms["break glass"] = await slack.wait_for_modal("carol")
        await slack.command("alice", "#ops")
        self.forms["request"] = await slack.wait_for_modal("alice")
