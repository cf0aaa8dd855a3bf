"""Types and presses as people do, waits for what follows, and keeps the transcript."""

import asyncio
import textwrap
from itertools import islice

from tests.simulation import wording

APPROVER, ON_CALL = "bob", "carol"  # Carol reads the lists, locks, and presses old buttons


class Unanswered(Exception):
    pass


class People:
    def __init__(self, slack, *, quiet, patience):
        self._slack, self._quiet, self._patience = slack, quiet, patience
        self._read = 0
        self._transcript = []  # notes and messages
        self._working = []

    def note(self, words):
        self._transcript.append(f"* {words}")

    def transcript(self, more=()):
        """Each message is shown as it ended up."""
        return "\n".join(
            each
            if isinstance(each, str)
            else textwrap.indent(wording.for_reading(each), "    " if each.from_bot else "")
            for each in (*self._transcript, *more)
        )

    async def ask(self, user, words):
        """Returns the bot's messages."""
        message = await self._slack.say(user, "#ops", f"@Handrail {words}")
        await self._until(lambda: self._in_thread(message), f'an answer to "{words}"')
        await asyncio.sleep(self._quiet / 10)
        return self._take()

    def request_of(self, card):
        return self._slack.state.messages[card.channel, card.thread]

    async def revise(self, request, words):
        """Edit a request, or with no words delete it. Returns the bot's new messages."""
        self.note(f'the request is edited to "{words}"' if words else "the request is deleted")
        await (self._slack.edit(request, f"@Handrail {words}") if words else self._slack.delete(request))
        return await self.settle()

    async def look(self, *commands):
        """Ask for lists, all at once since that costs least. Returns each one's request and answer."""
        asked = {each: await self._slack.say(ON_CALL, "#ops", f"@Handrail {each}") for each in commands}
        await self._until(lambda: all(map(self._in_thread, asked.values())), f"answers to {', '.join(asked)}")
        await asyncio.sleep(self._quiet / 10)  # a long list takes several messages
        shown = {command: [message, *self._in_thread(message)] for command, message in asked.items()}
        self._take(besides=[each for messages in shown.values() for each in messages])
        return shown

    async def turn_page(self, message, button):
        await self._slack.click(ON_CALL, message, button.action_id, value=button.value)
        await self._until(lambda: self._in_thread(message), "the next page")
        self._take(besides=(page := self._in_thread(message)))
        return page

    async def press(self, message, button, user=ON_CALL):
        """Returns the bot's new messages. A press may be answered by an edit alone."""
        await self._click(user, message, button)
        said = await self.settle()
        if wording.is_working(message):  # it was a card, whose last edit can trail its verdict
            self._working.append(message)
            said += await self.settle()
        return said

    async def approve(self, card, meanwhile=None):
        await self._click(APPROVER, card, wording.button(card, "approve"))
        if meanwhile:
            await meanwhile()
        self._working.append(card)
        return await self.settle()

    async def settle(self):
        """Wait until no card is at work and the bot has been quiet for a while. Returns its new messages."""
        new, version = [], None
        while version != self._slack.state.version:
            await self._until(lambda: all(map(wording.has_ended, self._working)), "a card to end")
            version = self._slack.state.version
            await asyncio.sleep(self._quiet)
            new += self._take()
            self._working = [each for each in new if wording.is_working(each)]
        return new

    async def _click(self, user, message, button):
        await self._slack.click(user, message, button.action_id, value=button.value, stale=True)
        # Keep and Extend ask for the service's name if the change did, though their labels do not say so.
        if button.label.endswith("…") or wording.kind_of(button.label) in ("keep", "extend"):
            await asyncio.sleep(self._quiet)
            if form := self._slack.modal(user):
                await self._slack.submit(user, form, wording.confirmation(form))

    def _unread(self):
        return islice(self._slack.state.messages.values(), self._read, None)

    def _in_thread(self, message):
        return [each for each in self._unread() if each.thread == (message.thread or message.ts)]

    def _take(self, besides=()):
        new = list(self._unread())
        self._read += len(new)
        self._transcript += [each for each in new if each not in besides]
        return [each for each in new if each.from_bot]

    async def _until(self, look, what):
        try:
            await self._slack.state.until(look, self._patience)
        except TimeoutError:
            self._take()
            raise Unanswered(f"People waited {self._patience} s for {what}.") from None
