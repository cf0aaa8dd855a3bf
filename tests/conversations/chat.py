"""Acts as the people in a conversation, and writes down what they see.

The screen is read just before each step and at the end. So a play must wait for all that a step causes
before it takes the next, and a state that it does not wait for is never written down.
"""

import re
import textwrap

DURATION = r"\d+ (?:d|h|min|s)(?: \d+ (?:h|min|s))?\b"
SIMULATED_LOG = r'(?:\{"level"|GET /healthz|Traceback| +File "| +total =| +rate =|KeyError).*'
MASKS = (
    (r"\d{4}-\d\d-\d\d \d\d:\d\d(:\d\d)? UTC", "<time>"),
    (r"\b\d\d:\d\d:\d\d\b", "<time>"),
    (r"\d{4}-\d\d-\d\d", "<date>"),
    (r"Audit entry \d+, (hash|head) \w+", r"Audit entry <number>, \1 <hash>"),
    (r"(?m)^\d+ <time>:", "<number> <time>:"),
    (r"\b([Oo]peration) [a-z2-7]{12}\b", r"\1 <id>"),
    (r"\bcheckout-\w+-[0-9a-f]{5}\b", "<pod>"),
    (r"\[[0-9a-f]{5}(†?)\]", r"[<pod>\1]"),
    # Only durations that follow from elapsed time. Those from the config or the request stay.
    (
        rf"((?:succeeded|failed|unverified|superseded|Resolved|ended|<time>,) after) {DURATION}",
        r"\1 <elapsed>",
    ),
    (rf"(served|live for|running for|went out|reached me|to mitigate:) {DURATION}", r"\1 <elapsed>"),
    (rf"{DURATION} ago", "<elapsed> ago"),
    # How much a simulated pod has served, logged and restarted follows from elapsed time too.
    (r", \d+ restarts", ", <number> restarts"),
    (r"% of [\d,]+ requests", "% of <number> requests"),
    (rf"(?m)^{SIMULATED_LOG}(?:\n{SIMULATED_LOG})*", "<log lines>"),
)


def masked(text):
    for pattern, replacement in MASKS:
        text = re.sub(pattern, replacement, text)
    return text


def labels(buttons):
    return " ".join(f"[{button.label}]" for button in buttons)


def content(message):
    lines = [message.text, labels(message.buttons)]
    for file in message.files:
        lines.append(f"(file {file.name}: {file.title})")
        if file.mimetype == "text/plain":
            lines.append(file.content.decode().strip())
    return "\n".join(filter(None, lines))


def field(block):
    element = block["element"]
    options = " | ".join(option["text"]["text"] for option in element.get("options", ()))
    optional = " (optional)" if block.get("optional") else ""
    hint = f"\n  {block['hint']['text']}" if "hint" in block else ""
    return f"{block['label']['text']}{optional}: {options or '____'}{hint}"


class Chat:
    def __init__(self, world):
        self.world, self.slack, self.platform = world, world.slack, world.platform
        self.hidden = {"audit"}  # it repeats every ending, so only a play about it shows it
        self._lines, self._shown = [], {}
        self._channel = self._thread = None

    async def start(self, **config):
        await self.world.start(**config)
        await self.first_looks()

    async def first_looks(self):
        """Or the first answer would race with Handrail's first record of each workload."""
        for service, rules in self.world.settings["services"].items():
            for environment in rules.get("only_in", ("production", "staging")):
                revision = self.world.live(service, environment).version.revision
                await self.world.recorded(
                    revision, "healthy", "stable", "failed", service=service, environment=environment
                )

    # What people do. Each returns the bot's last new message, if there is one.

    async def ask(self, text, user="alice", channel="#ops", thread=None):
        return await self.say(f"@Handrail {text}", user, channel, thread)

    async def say(self, text, user="alice", channel="#ops", thread=None, **options):
        self._read()

        async def post():
            await self.slack.say(user, channel, text, thread, **options)
            self._read()  # so that it comes before the edits that it causes

        return await self._answer(post())

    async def command(self, text, user="alice", channel="#ops"):
        self.note(f"{user} types {f'/ops {text}'.strip()} in {channel}")
        return await self._answer(self.slack.command(user, channel, text))

    async def press(self, user, surface, label, *, stale=False):
        """`label` may be only the start of one. With `stale`, the button has since been removed."""
        versions = [surface, *surface.earlier] if stale else [surface]
        whole = next(b.label for each in versions for b in each.buttons if b.label.startswith(label))
        self.note(f"{user} presses [{whole}]" + (" on a screen that is out of date" if stale else ""))
        return await self._answer(self.slack.click(user, surface, whole, stale=stale))

    async def form(self, user):
        view = await self.slack.wait_for_modal(user)
        inputs = [block for block in view.blocks if block["type"] == "input"]
        intro = view.text.partition(f"\n{inputs[0]['label']['text']}")[0]
        self._view(f"Form for {user}", intro, *map(field, inputs), f"[{view.definition['submit']['text']}]")
        return view

    async def submit(self, user, **values):
        view = await self.slack.wait_for_modal(user)
        self.note(f"{user} submits " + ", ".join(f'{name} "{value}"' for name, value in values.items()))
        answer = await self._answer(self.slack.submit(user, view, values))
        for name, error in view.errors.items():
            self.note(f"the form stays open, and says under {name}: {error}")
        return answer

    async def home(self, user):
        self._read()
        await self.slack.visit_home(user)
        await self.world.quiet()
        view = self.slack.home(user)
        self._view(f"App Home of {user}", view.text, labels(view.buttons))
        return view

    async def approve(self, card, user="bob"):
        await self.press(user, card, "Approve")
        return await self.verdict(card)

    async def change(self, text):
        """Alice asks and Bob approves. Returns the verdict."""
        return await self.approve(await self.ask(text))

    # Waiting

    async def verdict(self, card):
        verdict = await self.world.verdict(card)
        await self.world.quiet()
        return verdict

    async def expect(self, words, **where):
        """Wait for a message with these words that is new, or edited, since the last step."""
        message = await self.slack.wait_for(
            lambda each: words in each.text and self._shown.get(each) != content(each), **where
        )
        await self.world.quiet()
        return message

    # What happens outside Slack

    def note(self, words):
        self._read()
        self._lines.append(masked(f"* {words}"))

    def skip(self, **duration):
        self.note(" ".join(f"{count} {unit}" for unit, count in duration.items()) + " later")
        self.world.skip(**duration)

    async def release(self, revision, health="stable", environment="production", **options):
        """Someone else deploys checkout, and it runs until it has that health."""
        self.note(f"{revision} is deployed to {environment} outside Handrail")
        self.platform.deploy("checkout", environment, revision=revision, **options)
        await self.world.recorded(
            revision, "failed" if health == "failed" else "healthy", environment=environment
        )
        await self.world.quiet()
        if health == "stable":
            self.skip(minutes=16)
            await self.world.recorded(revision, "stable", environment=environment)

    async def reconfigure(self, words, **config):
        self.note(f"the config changes: {words}")
        await self.world.reconfigure(**config)

    async def transcript(self):
        await self.world.quiet()
        self._read()
        return "\n".join(self._lines).strip() + "\n"

    async def _answer(self, act):
        known = set(self.slack.messages(ephemeral=None))
        await act
        await self.world.quiet()
        new = [each for each in self._messages() if each.from_bot and each not in known]
        return new[-1] if new else None

    def _messages(self):
        name = self.slack.workspace.name
        return [each for each in self.slack.messages(ephemeral=None) if name(each.channel) not in self.hidden]

    def _read(self):
        messages = self._messages()
        roots = {(each.channel, each.ts): number for number, each in enumerate(messages)}
        # Channels and threads are delivered side by side, so the order between them is fixed here.
        first = next((m.channel for m in messages if not m.from_bot and m not in self._shown), self._channel)
        for message in sorted(
            messages, key=lambda m: (m.channel != first, m.channel, roots[m.channel, m.thread or m.ts])
        ):
            if self._shown.get(message) != content(message):
                self._write(message, messages[roots[message.channel, message.thread or message.ts]])

    def _write(self, message, root):
        workspace = self.slack.workspace
        if message.channel != self._channel:
            place = workspace.channels[message.channel]
            self._lines += ["", f"== DM with {place.name}" if place.user else f"== #{place.name}"]
        if message.thread and root is not self._thread:
            self._lines.append(f"(under: {masked(root.text).splitlines()[0]})")
        self._channel, self._thread = message.channel, root
        author = workspace.name(message.user)
        if message.visible_to:
            author += f" (only {workspace.name(message.visible_to)} sees this)"
        if message in self._shown:
            author += " (edited)"
        self._shown[message] = content(message)
        self._block(author, content(message), "    " if message.thread else "")

    def _view(self, title, *parts):
        self._read()
        self._block(title, "\n".join(filter(None, parts)), "")

    def _block(self, author, text, indent):
        text = re.sub(r".{400,}", lambda long: f"{long[0][:60]}… ({len(long[0])} characters)", masked(text))
        first, _, rest = text.partition("\n")
        lines = f"{author}: {first}\n{textwrap.indent(rest, '  ')}"
        self._lines += [line.rstrip() for line in textwrap.indent(lines, indent).splitlines()]
