"""Plays steps against the bot, keeps the model up to date, and reads what the checks need."""

import asyncio
from collections import Counter
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from bot.sandbox import Sandbox
from tests.lab.loopback import serving
from tests.operations.test_restores import copy
from tests.simulation import estate, rules, wording
from tests.simulation.alertmanager import Alertmanager
from tests.simulation.buttons import Offers
from tests.simulation.checks import ChangeSet, Outcome, WayBack
from tests.simulation.estate import APPS, BAD_IMAGE, CONFIG_MAP, GROUP, HASH, SERVICES, START, VALUES, Field
from tests.simulation.model import Decision, Model
from tests.simulation.people import APPROVER, ON_CALL, People

LISTS = ("history", "scheduled", "handover")
WAIT_FOR_SERVICE = 15 * 60  # seconds for which a card outlasts a service that has left the config
GAP = 3  # the least seconds between steps


class Skipped(Exception):
    """The step makes no sense at this point, as when there is no such button yet."""


@dataclass(frozen=True)
class Asked:
    step: rules.Change
    words: str
    values: dict
    before: dict


class Conversation:
    def __init__(self, stage, alertmanager):
        self._stage, self._world, self._alertmanager = stage, stage.world, alertmanager
        self.people = People(stage.world.slack, quiet=stage.quiet, patience=stage.patience)
        self.model, self.counts = Model(), Counter()
        self._offers, self._feed = Offers(self.model, stage.pace.step), Counter()
        self._restart_midway = False
        self._void = set()  # cards that must never run, whoever presses Approve
        self._outcome, self._said = Outcome(), []  # of the step that is being played
        self._pace, self.late_steps = stage.pace, 0
        self._time = round(self._now) - stage.pace.step + 2 * GAP  # when that step was planned to begin

    @property
    def _now(self):
        return self._world.clock.now().timestamp()

    def timer_is_near(self, after=None):
        """Whether one could end during the next step, when the model could not say what must hold."""
        return self.model.next_end() < (after or self._time) + 3 * self._pace.step

    @property
    def _timer_start(self):
        """The bot starts a timer at some moment of the step, and the model at its end."""
        return max(self._time + self._pace.step, self._now)

    async def play(self, step):
        """Returns the outcome, or None if the step did nothing."""
        plays = {
            rules.Change: self._change,
            rules.Act: self._act,
            rules.GoBack: self._go_back,
            rules.Outside: self._outside,
            rules.Lock: self._lock,
            rules.Press: self._press,
            rules.Propose: self._propose,
            rules.Revise: self._revise,
            rules.HalfConfig: self._half_config,
            rules.Restore: self._restore,
            rules.Wait: self._wait,
            rules.RestartBot: self._restart_bot,
        }
        planned = self._time + self._pace.step
        self._time = max(planned, self._now + GAP)
        self.late_steps += self._time > planned
        await self._stage.pause(self._time - self._now)
        outcome = self._outcome = Outcome()
        self._said, decided = [], {field: self.model.top(field) for field in START}
        try:
            await plays[type(step)](step)
        except Skipped:
            return None
        outcome.values, outcome.ended = await self._read(), self._now
        self.model.learn(outcome.values)
        self.model.note_state(self._time, self._now)
        outcome.shown |= await self.people.look(*(each for each in LISTS if each not in outcome.shown))
        await self._read_feed([field for field in START if self.model.top(field) is not decided[field]])
        self._offers.add_messages([*self._said, *outcome.shown["handover"]])
        return outcome

    # Requests

    async def _change(self, step, editing=None):
        """`editing` is an earlier request, whose message gets the words of this one."""
        fields = list(dict.fromkeys(Field.of(service, step.name) for service in step.services))
        value, now = self._value(fields, step.pick, timed=bool(step.minutes)), self.model.values()
        asked = Asked(step, _words(step, value, self._pace), dict.fromkeys(fields, value), now)
        is_so = all(now[field] == value for field in fields)
        excuse = self._excuse(step.services, fields) or (is_so and "it is so already")
        if editing and editing.raw_text.endswith(f" {asked.words}"):
            raise Skipped
        if not (card := await self._card(step.by, asked.words, "change", excuse, editing)):
            return
        if step.approved:
            await self._approve(card)
            await self._apply(asked, surely=not excuse)
            self.counts["change: carried out"] += 1
        else:
            self.people.note("nobody approves that yet")
            self._offers.add_card(card, asked)

    async def _revise(self, step):
        if not self._offers.waiting():
            await self._change(step.first)
        if not (waiting := self._offers.waiting()):
            return
        card, asked = waiting[-1].message, waiting[-1].change
        request = self.people.request_of(card)
        if step.to:
            await self._change(replace(step.to, by=asked.step.by), editing=request)
        else:
            self._said += await self.people.revise(request, None)
        self.counts[f"request of a waiting card: {'edited' if step.to else 'deleted'}"] += 1
        self._must_have_ended([waiting[-1]], "its message was edited or deleted")

    def _must_have_ended(self, cards, why):
        for each in cards:
            self._void.add(each.message)
            if not wording.has_ended(each.message):
                self._outcome.unanswered.append(f"Although {why}, {each.where} has not ended.")

    def _value(self, fields, pick, *, timed):
        """A value that differs from every field's, since otherwise the model could not see the write."""
        if pick == rules.BAD:
            return BAD_IMAGE
        model, name = self.model, fields[0].name
        if timed and name in ("suspended", "silenced"):
            if model.top(fields[0]).value:
                raise Skipped
            return True
        if pick == 2 and not timed and len(fields) == 1 and model.overrides(fields[0]):
            return model.top(fields[0]).value  # this asks for a timed value to last
        taken = {model.top(field).value for field in fields}
        taken |= {each.value for field in fields for each in model.overrides(field) if timed}
        free = [each for each in VALUES[name] if each not in taken] or (
            VALUES[name] if name == "image" else ()
        )
        if not free:
            raise Skipped
        return free[pick % len(free)]

    async def _apply(self, asked, *, surely):
        """Where a lock or a crash may have stopped the card midway, the platform says how far it got."""
        step, model, found, reached = asked.step, self.model, await self._read(), set()
        surely = surely and BAD_IMAGE not in asked.values.values()
        for field, value in asked.values.items():
            if model.is_locked(field) or not (surely or found[field] == value):
                continue
            reached |= set(field.services) if model.top(field).value != value else set()
            if step.minutes:
                model.override(field, value, step.by, self._timer_start, step.minutes * self._pace.minute)
            elif model.top(field).value != value:
                model.write(field, value)
            elif model.overrides(field):
                model.make_last(field)
        self._happened(
            f'{step.by}\'s "{asked.words}"', {step.by}, reached or step.services, optional=not reached
        )

    async def _act(self, step):
        words = (
            step.words.format(pod=await self._stage.pod(step.services[0]))
            if "{" in step.words
            else step.words
        )
        excuse = self._excuse(step.services, [Field(service, "image") for service in step.services])
        if card := await self._card(step.by, words, "change", excuse):
            await self._approve(card)
            self._happened(f'{step.by}\'s "{words}"', {step.by}, step.services, optional=bool(excuse))
            self.counts["change: carried out"] += 1

    def _excuse(self, services, fields):
        if any(map(self.model.is_locked, fields)):
            return "a lock holds it"
        is_crashing = any(self.model.top(Field(each, "image")).value == BAD_IMAGE for each in services)
        return "a service is crashing" if is_crashing else None

    async def _card(self, user, words, kind, excuse, editing=None):
        said = await (self.people.revise(editing, words) if editing else self.people.ask(user, words))
        self._said += said
        card = _card_in(said)
        if not card:
            self.counts[f"{kind}: refused, {f'as {excuse}' if excuse else 'for a reason of its own'}"] += 1
        if not (card or excuse) and kind == "change":
            self._outcome.unanswered.append(f'"{words}" got no card, and nothing stands in its way.')
        return card

    async def _approve(self, card):
        async def restart():
            self.people.note("Handrail restarts just after that approval")
            await self._world.stop()
            await self._world.start()

        midway, self._restart_midway = self._restart_midway, False
        self._said += await self.people.approve(card, restart if midway else None)
        await self._stage.settle()

    # Going back

    async def _go_back(self, step):
        seconds = step.steps and step.steps * self._pace.step + GAP - 1  # to just before that step began
        since = f"since {seconds}s" if seconds else None
        words = " ".join(filter(None, (step.verb, step.subject, since)))
        states = self.model.states()
        if seconds:
            states = self.model.states_at(self._now - seconds)
        services = SERVICES if step.subject in (None, GROUP) else (step.subject,)
        own = [field for field in START if set(field.services) & set(services)]
        judged = (
            own if step.verb == "undo" or since else {f for s in services for f in estate.state_fields(s)}
        )
        is_new = all(state[field] == self.model.top(field).value for state in states for field in judged)
        excuse = self._excuse(services, own) or (is_new and "nothing has changed")
        if card := await self._card(step.by, words, "rollback or undo", excuse):
            changed = await self._follow_back(card, step.by, f'{step.by}\'s "{words}"', services, states)
            self.counts[f"rollback or undo: {'carried out' if changed else 'changed nothing'}"] += 1

    async def _follow_back(self, card, by, what, services, states, *, keeps_the_rest=False):
        """The bot chooses where to go. The model follows it, and the check of states judges the choice."""
        model, outcome, text = self.model, self._outcome, card.text
        values, lasting = model.values(), model.lasting()
        await self._approve(card)
        found = await self._read()
        changed = frozenset(field for field in START if found.get(field) != values[field])
        outcome.shown |= await self.people.look("handover")
        timed = {field for row in wording.timed_rows(outcome.shown["handover"][1:]) for field in row.fields}
        for field in START:
            is_covered = (
                model.overrides(field) and field.name != "silenced" and set(field.services) & set(services)
            )
            if field in changed:
                model.go_back(field, found.get(field), still_timed=field in timed)
            elif is_covered and field not in timed and values[field] in model.ever_lasting(field):
                model.write(field, values[field])
            elif is_covered and changed & {*estate.state_fields(field.services[0])}:
                model.doubt(field)
        if services == SERVICES:  # a member that only reads what another one put back did not go back itself
            services = tuple(each for each in SERVICES if any(f.owner == each for f in changed)) or SERVICES
        outcome.way_back = WayBack(services, text, states, lasting, changed, keeps_the_rest)
        reached = {service for field in changed for service in field.services}
        self._happened(what, {by}, reached or SERVICES, optional=not changed)
        return changed

    # Old buttons

    def _offer(self, kinds, pick, *, standing=False):
        """Returns an old button, and those of its fields or locks that have not been decided again."""
        if not (offer := self._offers.pick(kinds, pick, standing=standing)):
            raise Skipped
        model = self.model
        if offer.kind == "unlock":
            stands = {name for name, lock in offer.about.items() if model.locks.get(name) is lock}
        else:
            stands = {field for field, decision in offer.about.items() if model.top(field) is decision}
            # Nothing says what a button does to an override that lies under a newer one, or that is overdue.
            for field, decision in offer.about.items():
                if decision in model.overrides(field) and (field not in stands or decision.until < self._now):
                    raise Skipped
        return offer, stands

    async def _press(self, step):
        await self._press_offer(*self._offer(step.kinds, step.pick))

    async def _propose(self, step):
        offer, stands = self._offer((step.kind,), step.pick, standing=True)
        [override] = offer.about.values()
        self.people.note(f"{override.by} presses [{offer.button.label}] on: {offer.where}")
        self._said += (said := await self.people.press(offer.message, offer.button, override.by))
        # The model stays as it is, so the checks fail if this press alone has moved the timer.
        asking = next(
            (each for each in said if not each.visible_to and wording.button(each, step.kind)), None
        )
        self.counts[f"requester's button: {'asked the approvers' if asking else 'was refused'}"] += 1
        if not (asking or any(each.visible_to for each in said)):
            fault = f"{override.by}'s [{offer.button.label}] neither asked the approvers nor was refused."
            self._outcome.unanswered.append(fault)
        if asking and step.seconded:
            button = wording.button(asking, step.kind)
            await self._press_offer(replace(offer, message=asking, button=button), stands)

    async def _press_offer(self, offer, stands):
        self.people.note(f"{ON_CALL} presses [{offer.button.label}] on: {offer.where}")
        said = await self.people.press(offer.message, offer.button)
        self._said += said
        is_refused = any(each.visible_to for each in said)
        self.counts[
            f"old button: {'still stood' if len(stands) == len(offer.about) else 'was overtaken'}"
        ] += 1
        if offer.kind == "approve":
            await self._approved_late(offer.change, offer.message)
        elif offer.kind == "unlock":
            if stands and not is_refused:
                await self._unlocked(*stands)
        elif offer.kind in ("keep", "extend"):
            if card := _card_in(said):
                await self._approve(card)
            if stands and not is_refused:
                self._retimed(offer, *stands)
        elif card := _card_in(said):
            await self._pressed_back(offer, stands, card)

    async def _approved_late(self, asked, card):
        """The card may have expired or been replaced. If its field has moved since, it must not run."""
        await self._stage.settle()
        values, found = self.model.values(), await self._read()
        is_unmoved = all(values[field] == asked.before[field] for field in asked.values)
        if card in self._void:
            return
        if is_unmoved and (card.text.startswith("✅") or all(values[f] != found[f] for f in asked.values)):
            await self._apply(asked, surely=False)

    def _retimed(self, offer, field):
        override = offer.about[field]
        if offer.kind == "keep":
            self.model.make_last(field)
            self._happened(f"{ON_CALL} kept {field}", {ON_CALL, override.by}, field.services, optional=True)
        elif override.until == offer.until:
            override.until += override.lasts

    async def _pressed_back(self, offer, stands, card):
        what, states = f"{ON_CALL}'s [{offer.button.label}]", self.model.states()
        changed = await self._follow_back(card, ON_CALL, what, SERVICES, states, keeps_the_rest=True)
        if offer.kind == "resume":  # this is a new decision, and no way back
            self._outcome.way_back = None
        self._outcome.overtaken += [
            f"An old [{offer.button.label}] changed {field}, which has been decided again since."
            for field in sorted(changed & (offer.about.keys() - stands))
        ]

    # Locks, other tools and time

    async def _lock(self, step):
        if step.service in self.model.locks:
            await self.people.ask(ON_CALL, f"unlock {step.service}")
            await self._unlocked(step.service)
        else:
            await self.people.ask(ON_CALL, f"lock {step.service} for {self._pace.span(step.minutes)}")
            until = self._timer_start + step.minutes * self._pace.minute
            self.model.locks[step.service] = Decision(True, ON_CALL, until)

    async def _unlocked(self, service):
        del self.model.locks[service]
        if self.timer_is_near():
            await self._pass(0)

    async def _outside(self, step):
        model, writes = self.model, {}
        for name, pick in step.picks:
            fields = [field for service in step.services if (field := Field.of(service, name)) in START]
            value = self._value(fields[:1], min(pick, 1) if name == "suspended" else pick, timed=False)
            writes |= {field: value for field in fields if model.top(field).value != value}
        if not writes:
            raise Skipped
        told = ", ".join(f"{field} to {value}" for field, value in writes.items())
        self.people.note(f"{step.tool} sets {told}")
        await self._write(step.tool, writes)
        if step.reloader:
            self.people.note(f"Reloader writes the ConfigMap's hash to {' and '.join(APPS)}")
            await asyncio.sleep(self._stage.quiet / 10)
            digest = f"hash-of-{writes[Field(CONFIG_MAP, 'POOL')]}"
            await self._write("Reloader", {Field(service, HASH): digest for service in APPS})
        await self._stage.settle()
        self._said += await self.people.settle()
        reached = {service for field in writes for service in field.services}
        self._happened(f"{step.tool} set {told}", {step.tool}, reached)

    async def _write(self, tool, writes):
        for owner in (CONFIG_MAP, *SERVICES):  # the order in which Helm applies them
            if values := {field.name: value for field, value in writes.items() if field.owner == owner}:
                await self._stage.write(tool, owner, values)
        for field, value in writes.items():
            self.model.write(field, value)

    async def _wait(self, step):
        span = self._pace.span(step.minutes)
        self.people.note(f"time passes for {span}" if step.minutes else "time passes until a timer ends")
        await self._pass(step.minutes * self._pace.minute)

    async def _restart_bot(self, step):
        if step.midway:
            self._restart_midway = True
            raise Skipped
        span = self._pace.span(step.minutes)
        self.people.note(f"Handrail is down for {span}" if step.minutes else "Handrail restarts")
        await self._world.stop()
        await self._skip_unmodelled(step.minutes)
        await self._world.start()
        self._said += await self.people.settle()
        await self._pass(0)

    async def _half_config(self, step):
        world, span = self._world, self._pace.span(step.minutes)
        whole, waiting, before = world.settings, self._offers.waiting(), await self._read()
        self.people.note(f"the config lacks {step.service} and its group for {span}")
        others = {name: each for name, each in whole["services"].items() if name != step.service}
        world.settings = whole | {"services": others, "groups": {}}
        await world.reconfigure()
        await self._skip_unmodelled(step.minutes)
        self._said += await self.people.settle()
        await self._must_be_as(before, (step.service,), "it was missing from the config")
        if step.minutes * self._pace.minute > WAIT_FOR_SERVICE:
            own = [each for each in waiting if step.service in each.change.step.services]
            self._must_have_ended(own, f"{step.service} was missing for {span}")
        else:
            cancelled = (each.where for each in waiting if wording.was_cancelled(each.message))
            self._outcome.unanswered += [f"After only {span}, {each} was cancelled." for each in cancelled]
        self.people.note("the config is whole again")
        world.settings = whole
        await world.reconfigure()
        self._said += await self.people.settle()
        self.counts["half-written config"] += 1
        await self._pass(0)

    async def _restore(self, step):
        """Only a lock is lost, so the model knows what the backup holds. The bot cannot know that."""
        world, people, span = self._world, self.people, self._pace.span(step.minutes)
        if not (unlocked := [each for each in SERVICES if each not in self.model.locks]):
            raise Skipped
        database, backup = world.folder / "handrail.db", world.folder / "backup.db"
        usual, waiting, before = world.settings, self._offers.waiting(), await self._read()
        people.note("a backup is taken")
        copy(database, backup)
        await world.reconfigure(slack={"audit_channel": "C0AUDIT000"})  # Its hashes show what was lost.
        await people.ask(ON_CALL, f"lock {unlocked[0]} for 1d")
        await people.settle()
        people.note(f"the backup is restored, and time passes for {span}")
        await world.stop()
        copy(backup, database)
        await world.start()
        self._said += (said := await people.settle())
        self._must_have_ended(waiting, "the database was restored")
        await self._skip_unmodelled(step.minutes)
        self._said += await people.settle()
        await self._must_be_as(before, (CONFIG_MAP, *SERVICES), "nobody had confirmed the backup's put-backs")
        for message in said:
            if button := wording.button(message, "confirm"):
                people.note(f"{ON_CALL} presses [{button.label}]")
                self._said += await people.press(message, button)
                self.counts["restored backup: put-backs confirmed"] += 1
        world.settings = usual
        await world.reconfigure()
        self.counts["restored backup"] += 1
        await self._pass(0)

    async def _must_be_as(self, before, owners, why):
        """A silence is left out, since Alertmanager ends that by itself."""
        self._outcome.unbidden += [
            f"{field} went from {before[field]} to {value} while {why}."
            for field, value in (await self._read()).items()
            if field.owner in owners and field.name != "silenced" and value != before[field]
        ]

    async def _skip_unmodelled(self, minutes):
        """Timers that fall due meanwhile may have to wait, so the model ends them in the next `_pass`."""
        self._time += minutes * self._pace.minute
        await self._stage.skip(max(0, self._time - self._now))

    async def _pass(self, seconds):
        """Time stops at the end of each timer on the way, so that they fire in their order."""
        model, end, before, ended = self.model, self._time + seconds, self.model.values(), []
        while self.timer_is_near(after=max(end, self._time)):
            await self._skip_to(due := model.next_end())
            ended += model.expire(due)
        if ended or end > self._time:
            await self._skip_to(end)
        for field, override in ended:
            top = model.top(field)
            unseen = field.name == "silenced" or top.value == before[field] or bool(top.or_else)
            what = f"{override.by}'s timed change to {field} ended"
            self._happened(what, {override.by, APPROVER, None}, field.services, optional=unseen)

    async def _skip_to(self, moment):
        self._time = max(moment, self._time + self._pace.step)
        await self._stage.skip(max(0, self._time - self._now))
        self._said += await self.people.settle()
        await self._stage.settle()

    # Reading

    def _happened(self, what, authors, services, *, optional=False):
        self._outcome.change_sets.append(ChangeSet(what, frozenset(authors), frozenset(services), optional))

    async def _read(self):
        silenced = self._alertmanager.silenced()
        return await self._stage.read() | {Field(each, "silenced"): each in silenced for each in APPS}

    async def _read_feed(self, written):
        """Rows are told apart by their time, services and author, so that their wording may change later."""
        outcome, seen = self._outcome, Counter()
        shown = outcome.shown["history"]
        first = page = shown[-1]
        while True:
            known = len(outcome.new_rows)
            for row in (rows := wording.feed_rows(page)):
                seen[key := (row.at, row.services, row.authors)] += 1
                if seen[key] > self._feed[key]:
                    outcome.new_rows.append(row)
                    if len(outcome.change_sets) == 1:
                        own = [field for field in written if row.services & set(field.services)]
                        self._offers.add_feed_row(page, row, own)
            if len(outcome.new_rows) - known < len(rows) or not (older := wording.button(page, "older")):
                break
            shown += await self.people.turn_page(page, older)
            page = shown[-1]
        self._feed |= seen
        if outcome.new_rows:
            self._offers.add_feed(first)


def _card_in(messages):
    return next((each for each in reversed(messages) if wording.button(each, "approve")), None)


def _words(step, value, pace):
    subject = GROUP if step.services == SERVICES else " and ".join(step.services)
    words = {
        "image": f"deploy {subject} {value} to production",
        "replicas": f"scale {subject} to {value}",
        "memory": f"resize {subject} memory {value}",
        "suspended": f"{'suspend' if value else 'resume'} {subject}",
        "silenced": f"silence {subject}",
    }.get(step.name, f"set {subject} {step.name}={value}")
    return f"{words} for {pace.span(step.minutes)}" if step.minutes else words


@asynccontextmanager
async def conversation_on(stage):
    """Starts Slack, Alertmanager and the bot beside a platform that has the estate."""
    world, alertmanager = stage.world, Alertmanager(stage.world.clock)
    # Without events for the bot's own messages, which it would only drop, a step costs less.
    world.slack = Sandbox(rate_limits=False, echo=False, clock=lambda: world.clock.now().timestamp())
    async with world.slack, serving(alertmanager.handle) as address:
        alerts = {"channel": "C0OPS00000", "alertmanager": {"url": f"http://{address}"}}
        world.settings = world.settings | estate.CONFIG | {"alerts": alerts}
        world.settings["defaults"]["verify"]["stable_after"] = stage.pace.span(estate.STABLE_AFTER)
        try:
            await world.start()
            conversation = Conversation(stage, alertmanager)
            await conversation.people.settle()  # so that the bot has seen each workload before it changes
            yield conversation
        finally:
            await world.stop()
