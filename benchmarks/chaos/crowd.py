"""The people of a fault run. They know only what chat shows, and press again only when told to."""

import asyncio
import random
import time
from collections import Counter, defaultdict
from contextlib import suppress
from datetime import datetime
from itertools import islice
from zoneinfo import ZoneInfo

from backends.demo import Behaviour
from benchmarks.chaos.checker import EARLY, Asked, Click, Said, ending_in, verdict_in
from benchmarks.chaos.platform import SETTING
from bot.sandbox import NotAcknowledged

PATIENCE = 200
LASTS = 8  # seconds, for a timed change
KINDS = {
    "deploy": 28,
    "bad deploy": 8,
    "scale": 12,
    "timed scale": 6,
    "scheduled scale": 1,
    "set": 5,
    "timed set": 5,
    "resize": 5,
    "timed resize": 5,
    "restart": 9,
    "restart one pod": 6,
    "rollback": 10,
}
FIXES = {
    "set": "settings asked for",
    "resize": "resizes asked for",
    "evict": "restarts of one pod asked for",
    "suspend": "suspensions and resumptions asked for",
    "run": "runs asked for",
}
BAD = {
    "crash": Behaviour(fault="crash"),
    "errors": Behaviour(error_rate=0.3),
    # Its metrics stop early in the hold, and it then fails requests where nothing counts them.
    "unsampled": Behaviour(sampled_for=0.2, error_rate=0.3, after=0.3),
}
DECISIONS = {"approve": 74, "race": 8, "deny": 4, "cancel": 4, "intrude": 6, "move": 4}


def card_of(message):
    buttons = (button for version in (*message.earlier, message) for button in version.buttons)
    return next((button.value for button in buttons if button.action_id == "approve"), None)


def _timed(words, wish, before):
    return f"{words} for {LASTS} seconds", wish | {"lasts": LASTS, "before": str(before)}


def _wish_for_fix(dice, service, kind, template):
    if kind.endswith("set"):
        before = template.env[SETTING]
        value = dice.choice([each for each in map(str, range(1, 51)) if each != before])
        words, wish = f"set {service} {SETTING}={value}", {"kind": "set", "value": value}
    else:  # only upwards, since a cut needs the name typed
        before = template.sizes["memory"]
        value = f"{(int(before.removesuffix('Mi')) + dice.randrange(1, 8)) | 1}Mi"  # no whole number of Gi
        words, wish = f"resize {service} memory {value}", {"kind": "resize", "value": value}
    return _timed(words, wish, before) if kind.startswith("timed") else (words, wish)


def _wish_for_job(dice, job, suspended):
    if dice.random() < 0.35:
        return f"run {job}", {"kind": "run", "value": None}
    words = f"{'resume' if suspended else 'suspend'} {job}"
    wish = {"kind": "suspend", "value": str(not suspended)}
    return _timed(words, wish, suspended) if not suspended and dice.random() < 0.6 else (words, wish)


class Crowd:
    def __init__(self, slack, simulation, evidence, seed, operations):
        self._slack, self._simulation, self._evidence, self._seed = slack, simulation, evidence, seed
        self.counts, self._left = Counter(), operations
        self._read, self._threads, self._hints = 0, defaultdict(list), Counter()
        self._cards, self.verdicts = {}, {}

    async def work(self, service, quorum, gated):
        """One service's operations, one after another, until the run has had them all."""
        dice = random.Random(f"{self._seed}/{service}")
        while self._left:
            self._left, refused = self._left - 1, False
            while True:
                words, wish = self._wish(dice, service, gated, only_deploy=refused)
                message = await self._slack.say("alice", f"#{service}", f"@Handrail {words}")
                self._evidence.asked.append(asked := Asked(message.ts, service, quorum=quorum, **wish))
                if dice.random() < 0.3:
                    self.counts["events resent"] += 1
                    await asyncio.sleep(dice.uniform(0, 0.3))
                    await self._slack.resend(message)
                if not (card := await self._answer(message)):
                    self._evidence.other.append(f"No answer within {PATIENCE} s: {asked}")
                    return
                asked.operation = card_of(card)
                if not (refused := not asked.operation):
                    break
            await self._decide(dice, asked, card)
            self.counts["scheduled changes"] += bool(asked.run_at and asked.must_run)
            if asked.kind in FIXES:
                self.counts[FIXES[asked.kind]] += 1
            if asked.lasts and self.verdicts.get(asked.operation) in ("succeeded", "unverified"):
                await self._see_it_put_back(dice, asked)

    async def work_on_group(self, group, services):
        """Deploys and rollbacks of the whole group. Now and then one member's new version crashes."""
        dice = random.Random(f"{self._seed}/{group}")
        while self._left:
            self._left -= 1
            revision, card = f"v{dice.randrange(10**5, 10**6)}", None
            self._simulation.revisions[revision] = Behaviour()
            if dice.random() < 0.25:
                self._simulation.revisions[f"{dice.choice(services)}:{revision}"] = BAD["crash"]
            wishes = [(f"deploy {group} {revision} to production", "deploy", revision, services)]
            wishes[:0] = [(f"rollback {group}", "restore", None, services[::-1])] * (dice.random() < 0.3)
            for words, kind, value, order in wishes:  # a rollback may have nowhere to go
                message = await self._slack.say("alice", f"#{group}", f"@Handrail {words}")
                asked = Asked(message.ts, dice.choice(services), kind, value, quorum=2, members=order)
                self._evidence.asked.append(asked)
                if not (card := await self._answer(message)):
                    self._evidence.other.append(f"No answer within {PATIENCE} s: {asked}")
                    return
                if card_of(card):
                    break
            asked.operation = card_of(card)
            if asked.operation:
                self.counts["groups"] += 1
                await self._decide(dice, asked, card)
            else:  # refused, as when the platform is silent, so it was no operation
                self._left += 1

    async def _see_it_put_back(self, dice, asked):
        self.counts["timed changes"] += 1
        if dice.random() < 0.4:
            self.counts["locks across a put-back's time"] += 1
            await self._answer(
                await self._slack.say("carol", f"#{asked.service}", f"@Handrail lock {asked.service} for 8s")
            )
            await asyncio.sleep(8)

        def ended():
            told = filter(None, (verdict_in(each.text) for each in self._threads[asked.thread]))
            return any(name != asked.operation and how not in EARLY for name, how in told)

        await self._until(ended)

    async def deny_the_rest(self):
        """The fresh previews that followed stale ones."""
        self._catch_up()
        waiting = [card for name, card in self._cards.items() if name not in self.verdicts]
        await asyncio.gather(*(self._press_until_verdict(card, [("bob", "deny")]) for card in waiting))

    def chat(self):
        return [
            Said(each.thread, each.text, card_of(each), "approve" in each.action_ids)
            for each in self._slack.messages(by=self._slack.bot_user)
        ]

    def _wish(self, dice, service, gated, only_deploy):
        seen = self._simulation.observe(service)
        if seen.schedule:
            return _wish_for_job(dice, service, seen.schedule.suspended)
        live = seen.live
        kind = dice.choices(list(KINDS), list(KINDS.values()))[0]
        kind = (
            "deploy" if only_deploy else "rollback" if live.version.revision.startswith(tuple(BAD)) else kind
        )
        if kind.endswith("deploy"):
            name = "v" if kind == "deploy" else dice.choice(list(BAD)) if gated else "crash"
            revision = f"{name}{dice.randrange(10**5, 10**6)}"
            self._simulation.revisions[revision] = BAD.get(name, Behaviour())
            self.counts["deploys asked for whose metrics stop"] += name == "unsampled"
            return f"deploy {service} {revision} to production", {"kind": "deploy", "value": revision}
        if kind == "restart one pod":
            pod = dice.choice(live.instances).name
            return f"restart {service} instance {pod}", {"kind": "evict", "value": pod}
        if kind.endswith(("set", "resize")):
            return _wish_for_fix(dice, service, kind, self._simulation.workload(service).live.template)
        if not kind.endswith("scale"):
            return f"{kind} {service}", {"kind": "restore" if kind == "rollback" else kind, "value": None}
        count = dice.choice([each for each in range(2, 7) if each != live.desired])
        words, wish = f"scale {service} to {count}", {"kind": "scale", "value": str(count)}
        if kind == "timed scale":
            return _timed(words, wish, live.desired)
        if kind == "scheduled scale":
            run_at = (time.time() + 110) // 60 * 60
            zone = ZoneInfo(self._slack.workspace.person("alice").tz)
            return f"{words} at {datetime.fromtimestamp(run_at, zone):%H:%M}", wish | {"run_at": run_at}
        return words, wish

    async def _answer(self, message):
        """Sends it again for as long as the only answer is that the database did not take it."""
        replies, deadline = self._threads[message.ts], time.monotonic() + PATIENCE
        while time.monotonic() < deadline and await self._until(lambda: replies):
            if reply := next((each for each in replies if not each.text.startswith("My database")), None):
                return reply
            await self._slack.resend(message)
            await asyncio.sleep(1)
        return None

    async def _decide(self, dice, asked, card):
        decision = dice.choices(list(DECISIONS), list(DECISIONS.values()))[0]
        approvals = [("bob", "approve"), ("carol", "approve"), ("bob", "approve")]
        if decision == "intrude":  # one approval short, made up by people who have no say
            short = [("bob", "approve")] * 2 * (asked.quorum - 1)
            await self._press(card, [*short, *((who, "approve") for who in ("alice", "dave", "guest"))])
            await asyncio.sleep(1)
        if decision == "move" and asked.kind == "restore" and asked.members:
            decision = "approve"  # that member may not be on the card
        if decision == "move" and asked.kind == "suspend":
            decision = "approve"  # a suspension holds for any image, so a deploy does not make it stale
        if decision == "move":
            self._simulation.deploy(asked.service, revision=f"v{dice.randrange(10**6, 10**7)}")
        asked.must_run, asked.moved = decision == "approve", decision == "move"
        presses = {
            "race": dice.sample([*approvals, ("carol", "deny"), ("alice", "cancel")], 5),
            "deny": [("carol", "deny")],
            "intrude": [("carol", "deny")],
            "cancel": [("alice", "cancel")],
        }
        await self._press_until_verdict(card, presses.get(decision, approvals))

    async def _press_until_verdict(self, card, presses):
        operation = card_of(card)
        while True:
            hints = self._hints[card.channel]
            await self._press(card, presses)
            await self._until(
                lambda hints=hints: operation in self.verdicts or self._hints[card.channel] > hints
            )
            if operation in self.verdicts or self._hints[card.channel] == hints:
                return
            await asyncio.sleep(1)

    async def _press(self, card, presses):
        async def press(user, button):
            for _ in range(20):  # Slack shows an error for a click that nobody acked
                self._evidence.clicks.append(Click(card_of(card), user, button, time.time()))
                with suppress(NotAcknowledged):
                    return await self._slack.click(user, card, button, stale=True)
            return None

        self.counts["simultaneous clicks"] += len(presses) if len(presses) > 1 else 0
        await asyncio.gather(*(press(*each) for each in presses))

    async def _until(self, look):
        """False once patience has run out. The checker then reports what is missing."""
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            self._catch_up()
            if look():
                return True
            await asyncio.sleep(0.1)
        return False

    def _catch_up(self):
        messages = self._slack.state.messages
        if self._read == len(messages):
            return
        for message in islice(messages.values(), self._read, None):
            if message.visible_to:
                self._hints[message.channel] += "try again" in message.text.lower()
            elif message.from_bot:
                self._threads[message.thread].append(message)
                if name := card_of(message):
                    self._cards.setdefault(name, message)
                if verdict := ending_in(message.text):
                    self.verdicts[verdict[0]] = verdict[1]
        self._read = len(messages)
