"""What every release's history needs in order to be played, and later restored."""

from datetime import UTC, datetime, timedelta

from tests.released.clock import set_time

BEGAN = datetime(2026, 1, 12, 14, tzinfo=UTC)


class Recording:
    """`messages` and `forms` name those that tests will use. `more` is stored with the fixture as it is."""

    def __init__(self, world, url):
        self.world, self.url = world, url
        self.by_others, self.messages, self.forms, self.more = [], {}, {}, {}

    async def _change(self, text):
        card = await self.world.card(text)
        assert "succeeded" in (await self.world.approve(card)).text
        return card

    async def _move_to(self, **since_it_began):
        """With a restart, since the jump would not refill the bot's allowance of Slack edits."""
        await self.world.quiet()
        await self.world.stop()
        set_time(self.world, self.url, BEGAN + timedelta(**since_it_began))
        await self.world.start()

    def _outside(self, method, service, **arguments):
        self._note(service=service, method=method, arguments=arguments)
        getattr(self.world.platform, method)(service, **arguments)

    def _pods_start_in(self, seconds):
        self._note(startup=seconds)
        self.world.platform.startup = seconds

    def _note(self, **step):
        self.by_others.append({"at": self.world.clock.now().isoformat(), **step})
