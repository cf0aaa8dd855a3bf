"""What people did with the release before it stopped. Each service has one situation, so none holds another.

It stops at 15:22 UTC. Only make.py imports this.
"""

import asyncio

from tests.lab.cluster import eventually
from tests.lab.loopback import serving
from tests.released.alertmanager import Alertmanager
from tests.released.clock import set_time
from tests.released.installation import ENVIRON
from tests.released.recording import BEGAN, Recording

PLAIN = (
    "payments-api", "search", "auth", "billing", "cart", "queue", "digest", "invoices", "reports", "ledger",
    "archive", "thumbnails", "frontend", "worker", "web", "indexer", "crawler", "notifier",
)  # fmt: skip
SLOW = {"verify": {"timeout": "30m"}}
RULES = {
    "checkout": {"settings": {"POOL_SIZE": {"min": 1, "max": 50}}},
    "storefront": {"settings": {"NEW_CART": [True, False]}},
    "mailer": {"settings": {"BATCH": {"min": 1, "max": 500}}},
    "images": {"resources": {"memory": {"max": "4Gi"}}},
    "exports": {"approvals": 2},
    "catalog": SLOW,
}
IN_WAVES = {
    "gateway": SLOW,
    "router": {},
    "edge": {"verify": {"timeout": "2s", "error_rate": {"max": "2%"}}},
}
WAVES = ("staging", "eu", "production")
CONFIG = {
    "environments": {"eu": {"approvers": ["S0ONCALL00"]}},
    "services": {name: {"only_in": ["production"], **RULES.get(name, {})} for name in (*PLAIN, *RULES)}
    | IN_WAVES,
    "groups": {"orders": {"services": ["worker", "web"]}},
}
CONFIG_MAPS = {
    "shop": ({"POOL_SIZE": "10", "MODE": "safe"}, "checkout", "payments-api"),
    "search": ({"PAGE_SIZE": "50"}, "search"),
    "mail": ({"BATCH": "100"}, "mailer", "digest"),
}
JOBS = ("invoices", "reports")


class History(Recording):
    async def play(self):
        set_time(self.world, self.url, BEGAN)
        self._seed()
        manager = Alertmanager(self.world.clock)
        async with serving(manager.handle) as address:
            self.more = {"silences": manager.silences, "local": {"alertmanager": address}}
            self.world.environ |= ENVIRON
            alerts = {"channel": "C0OPS00000", "alertmanager": {"url": f"http://{address}"}}
            await self.world.start(database=self.url, alerts=alerts, **CONFIG)
            for service in CONFIG["services"].keys() - JOBS:
                await self.world.recorded("v1", "stable", service=service)
            await self._lasting_changes()
            await self._timers_that_were_steered()
            await self._timed_changes()
            await self._failures()
            await self._move_to(minutes=81)
            await self._reminders()
            await self._scheduled_and_open_cards()
            await self._reads()
            await self._move_to(minutes=82)
            await self._under_way()
            await self._slack_fails()

    def _seed(self):
        for service in CONFIG["services"]:
            for environment in WAVES if service in IN_WAVES else ["production"]:
                env = {"NEW_CART": "true"} if service == "storefront" else {}
                self._outside("seed", service, environment=environment, env=env)
        for name, (values, *readers) in CONFIG_MAPS.items():
            for service in readers:
                self._outside("add_config", service, name=name, values=values)
        for job in JOBS:
            self._outside("schedule", job)

    async def _lasting_changes(self):
        await self._move_to(minutes=2)
        await self._change("set checkout POOL_SIZE=20")
        await self._move_to(minutes=10)
        await self._someone("edit_config", "search", values={"PAGE_SIZE": "80"}, tool="helm")
        await self._someone("deploy", "search", revision="v2", tool="helm")
        await self._move_to(minutes=15)
        await self._someone("edit_env", "auth", env={"DEBUG": "1"})
        await self._move_to(minutes=20)
        await self._someone("edit_config", "shop", values={"MODE": "fast"})
        await self._move_to(minutes=25)
        await self._someone("scale", "auth", replicas=5)
        await self._change("suspend reports")

    async def _timers_that_were_steered(self):
        """One has run, one was dropped, and one waits for a lock."""
        world = self.world
        await self._move_to(minutes=30)
        await self._change("scale archive to 7 for 1h")
        await world.press("bob", await world.ask("scheduled"), "keep")
        over = await self._change("scale thumbnails to 4 for 10m")
        held = self.messages["held scale"] = await self._change("scale ledger to 5 for 10m")
        await world.ask("lock ledger for 4h month-end closing", "carol")
        await self._move_to(minutes=41)
        await world.slack.wait_for("3 of 3 pods ready", thread=over)
        await world.slack.wait_for("and that waits", thread=held)

    async def _timed_changes(self):
        """All end at 15:30, but for the second scale of queue, which ends at 16:00."""
        await self._move_to(minutes=60)
        for name, text in {
            "timed scale": "scale cart to 6 for 30m",
            "timed variable": "set storefront NEW_CART=false for 30m",
            "timed key": "set mailer BATCH=10 for 30m",
            "timed resize": "resize images memory 1Gi for 30m",
            "timed suspension": "suspend invoices for 30m",
            "lower scale": "scale queue to 6 for 30m",
            "upper scale": "scale queue to 10 for 1h",
            "silence": "silence notifier for 3h",
        }.items():
            self.messages[name] = await self._change(text)

    async def _failures(self):
        world = self.world
        await self._move_to(minutes=75)
        self.messages["failed deploy"] = await world.change("deploy billing crash to production")
        card = await world.card("deploy router v2 to staging then eu then production")
        self._pods_start_in(4)
        await world.slack.click("bob", card, "approve")
        await self._written("router", "staging")
        await world.slack.click("alice", await world.slack.wait_for(thread=card, button="stop"), "stop")
        self._pods_start_in(0.05)
        self.messages["stopped waves"] = await world.verdict(card)
        assert "1 of 3 done" in self.messages["stopped waves"].text
        card = self.messages["waiting waves"] = await world.card("deploy edge idle to staging then eu")
        await world.slack.click("bob", card, "approve")
        self.messages["continue"] = await world.slack.wait_for("so the rest waits", thread=card, timeout=30)

    async def _reminders(self):
        for name in ("timed scale", "timed variable"):
            reminder = await self.world.slack.wait_for(thread=self.messages[name], button="extend")
            self.messages[f"reminder of the {name}"] = reminder

    async def _scheduled_and_open_cards(self):
        world = self.world
        # 15:40 UTC, since alice is in New York.
        card = self.messages["scheduled group"] = await world.card("scale indexer and crawler to 8 at 10:40")
        await world.slack.click("bob", card, "approve")
        await world.slack.wait_for("Scheduled", thread=card)
        for name, text in {
            "group card": "deploy orders v2 to production",
            "single card": "deploy frontend v2 to production",
            "rollback card": "rollback search",
            "half-approved card": "scale exports to 5 for 10m",
        }.items():
            self.messages[name] = await world.card(text)
        await world.slack.click("bob", self.messages["half-approved card"], "approve")

    async def _reads(self):
        for text in ("scheduled", "handover", "pending"):
            self.messages[text] = await self.world.ask(text)
        page = self.messages["feed 1"] = await self.world.ask("history since 2h")
        for number in (2, 3):
            page = self.messages[f"feed {number}"] = await self.world.press("alice", page, "older")

    async def _under_way(self):
        world = self.world
        card = await world.card("deploy gateway v2 to staging then eu then production")
        self.messages["running waves"] = card
        await world.slack.click("bob", card, "approve")
        await self._written("gateway", "staging")
        self._pods_start_in(120)
        await self._written("gateway", "eu")
        self.messages["rollout"] = await world.card("deploy catalog v2 to production")
        await world.slack.click("bob", self.messages["rollout"], "approve")
        await self._written("catalog", "production")
        self._pods_start_in(0.05)
        await asyncio.sleep(1)
        await world.quiet()

    async def _slack_fails(self):
        """One answer arrives though the bot is told that it failed. A verdict and its edits never arrive."""
        slack = self.world.slack
        card = self.messages["unanswered card"] = await self.world.card("scale notifier to 4")
        await self.world.quiet()
        slack.faults.next("chat.postMessage", "500-after")
        for method in ("chat.postMessage", "chat.update", "conversations.replies", "conversations.history"):
            slack.faults.next(method, "500", times=1000)
        self.messages["unconfirmed answer"] = await self.world.ask("locks")
        await slack.click("bob", card, "approve")
        await asyncio.sleep(2)
        assert (await self.world.events(service="notifier"))[-1] == "succeeded"

    async def _someone(self, method, name, **arguments):
        self._outside(method, name, **arguments)
        await asyncio.sleep(1)

    async def _written(self, *where):
        writes = self.world.platform.writes
        await eventually(lambda: where in [(each.service, each.environment) for each in writes], every=0.01)
