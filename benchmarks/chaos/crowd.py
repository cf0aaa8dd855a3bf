"""The people of a fault run. They know only what chat shows, and press again only when told to."""

import asyncio
import random
import time
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import islice

from backends.demo import Behaviour
from benchmarks.chaos.checker import Asked, Click, Said, verdict_in
from bot.sandbox import NotAcknowledged

PATIENCE = 90
DECISIONS = {"approve": 74, "race": 8, "deny": 4, "cancel": 4, "intrude": 6, "move": 4}


def card_of(message):
    buttons = (button for version in (*message.earlier, message) for button in version.buttons)
    return next((button.value for button in buttons if button.action_id == "approve"), None)


class Crowd:
    def __init__(self, slack, simulation, evidence, seed):
        self._slack, self._simulation, self._evidence, self._seed = slack, simulation, evidence, seed
        self.counts = Counter()
        self._read, self._threads, self._hints = 0, defaultdict(list), Counter()
        self._cards, self.verdicts = {}, {}

    async def work(self, service, quorum, operations):
        """One service's share of the run, one operation after another."""
        dice, refused = random.Random(f"{self._seed}/{service}"), False
        while operations:
            words, kind, value = self._wish(dice, service, only_deploy=refused)
            message = await self._slack.say("alice", f"#{service}", f"@Handrail {words}")
            self._evidence.asked.append(asked := Asked(message.ts, service, kind, value, quorum))
            if dice.random() < 0.3:
                self.counts["events resent"] += 1
                await asyncio.sleep(dice.uniform(0, 0.3))
                await self._slack.resend(message)
            if not (card := await self._answer(message)):
                self._evidence.other.append(f"No answer within {PATIENCE} s: {asked}")
                return
            asked.operation = card_of(card)
            if not (refused := not asked.operation):
                await self._decide(dice, asked, card)
                operations -= 1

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

    def _wish(self, dice, service, only_deploy):
        live = self._simulation.observe(service).live
        kinds = ["deploy", "crash", "scale", "restart", "rollback"]
        kind = dice.choices(kinds, [40, 8, 27, 15, 10])[0]
        if live.version.revision.startswith("crash"):
            kind = "rollback"
        if only_deploy or kind in ("deploy", "crash"):
            crash = kind == "crash" and not only_deploy
            revision = f"{'crash' if crash else 'v'}{dice.randrange(10**5, 10**6)}"
            self._simulation.revisions[revision] = Behaviour(fault="crash") if crash else Behaviour()
            return f"deploy {service} {revision} to production", "deploy", revision
        if kind == "scale":
            count = dice.choice([each for each in range(2, 7) if each != live.desired])
            return f"scale {service} to {count}", "scale", str(count)
        return f"{kind} {service}", "restore" if kind == "rollback" else kind, None

    async def _answer(self, message):
        seen = 0
        while await self._until(lambda seen=seen: len(self._threads[message.ts]) > seen):
            reply, seen = self._threads[message.ts][seen], seen + 1
            if not reply.text.startswith("My database"):
                return reply
            await self._slack.resend(message)
        return None

    async def _decide(self, dice, asked, card):
        decision = dice.choices(list(DECISIONS), list(DECISIONS.values()))[0]
        approvals = [("bob", "approve"), ("carol", "approve"), ("bob", "approve")]
        if decision == "intrude":  # one approval short, made up by people who have no say
            short = [("bob", "approve")] * 2 * (asked.quorum - 1)
            await self._press(card, [*short, *((who, "approve") for who in ("alice", "dave", "guest"))])
            await asyncio.sleep(1)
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

    async def _press(self, card, presses):
        async def press(user, button):
            for _ in range(20):  # Slack shows an error for a click that nobody acked
                self._evidence.clicks.append(Click(card_of(card), user, button, time.monotonic()))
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
                if verdict := verdict_in(message.text):
                    self.verdicts[verdict[0]] = verdict[1]
        self._read = len(messages)
