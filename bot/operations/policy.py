"""The one gate: who may see, ask, approve and steer, whichever way they come in.

No other module compares a person with a list of the config. Anything that cannot be looked up is refused.
"""

from collections.abc import Awaitable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from backends.cancellation import gather
from bot.config.resolved import Service
from bot.domain.people import Actor, LookupFailed, Person
from bot.domain.plans import Plan
from bot.domain.replies import Refusal, channel, code, listed, member, named, text
from bot.runtime import Runtime
from bot.store.tables import Incident, Operation

_BARRED = {
    "guest": "Guests cannot use Handrail. Ask a full member of the workspace.",
    "outsider": "People from other organisations cannot use Handrail. Ask a member of this workspace.",
    "bot": "Bots cannot use Handrail in chat. A person has to do this.",
    "deactivated": "That account is deactivated, so it cannot use Handrail.",
}


class CannotTell(Refusal):
    """A look-up failed for a reason that may pass."""

    @property
    def wait(self) -> timedelta:
        return timedelta(seconds=self.__cause__.wait if isinstance(self.__cause__, LookupFailed) else 0)


def barred(membership: str) -> Refusal:
    return Refusal(_BARRED[membership], private=True)


@contextmanager
def looking_up(what: str) -> Iterator[None]:
    try:
        yield
    except LookupFailed as error:
        if error.temporary:
            raise CannotTell(
                f"I could not look up {what} ({error}), so I must refuse. Try again.", private=True
            ) from error
        raise Refusal(
            f"I could not look up {what} ({error}), so I must refuse. ",
            code("handrail doctor"),
            " shows how to fix it.",
            private=True,
        ) from error


class Policy:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    async def admit(self, user: str, *, fresh: bool = False) -> Person:
        with looking_up("your account"):
            person = await self._runtime.directory.person(user, fresh=fresh)
        if person.membership != "member":
            raise barred(person.membership)
        return person

    async def may_read(self, service: Service, actor: Actor, *, fresh: bool = False) -> None:
        self._client_may(service, actor)
        await self._admit_listed(actor, service.rules.readers, f"see {service}", "readers", fresh=fresh)

    async def reads_all(self, services: Iterable[Service], actor: Actor) -> bool:
        audiences = {(each.environment, each.rules.readers): each for each in services}
        return await _allowed(*(self.may_read(each, actor) for each in audiences.values()))

    async def may_request(self, service: Service, actor: Actor, *, fresh: bool = False) -> None:
        """A card shows a service's log, history and config, so asking for one needs the right to read."""
        await self.may_read(service, actor, fresh=fresh)
        deed = f"ask for changes to {service}"
        await self._admit_listed(actor, service.rules.requesters, deed, "requesters", fresh=fresh)

    async def may_lead(self, services: Sequence[Service], user: str) -> None:
        """Taking a lock, starting an incident and holding deploys."""
        await self._sees_the_only_one(services, user)
        if not await self._approves_all(services, user):
            for service in {(e.rules.readers, e.rules.requesters): e for e in services}.values():
                await self.may_request(service, Actor(user=user), fresh=True)

    async def may_lift_for_others(self, services: Sequence[Service], user: str) -> bool:
        """A lock, a hold or an incident is ended by its owner, or by an approver of all that it covers."""
        await self._sees_the_only_one(services, user)
        return await self._approves_all(services, user)

    async def allowed_in(self, service: Service, where: str, *, since: Operation | None = None) -> None:
        """An incident's channel is allowed for its service. A card from one outlives the incident's end."""
        allowed = service.rules.channels
        if allowed is None or where in allowed:
            return
        async with self._runtime.store.read() as tx:
            incident = await tx.first(
                Incident, order="-id", channel=where, service=service.name, environment=service.environment
            )
        if incident and (not incident.ended_at or (since and since.created_at <= incident.ended_at)):
            return
        with looking_up("the allowed channels"):
            by_name = any(each.startswith("#") for each in allowed)
            if by_name and await self._runtime.directory.channel_name(where) in allowed:
                return
        raise Refusal(
            f"Changes to {service} must be asked for in ",
            listed(map(channel, allowed)) or "an incident's channel",
            ".",
        )

    async def may_approve(self, service: Service, plan: Plan, requester: Actor, user: str) -> None:
        """`service` has the rules of the plan's card, as `moved_by` gives them."""
        rules = service.rules
        if not rules.may_self_approve(plan.traits) and await self._asked(plan, requester, user):
            others = [each for each in rules.approvers if each not in (user, *plan.holders)]
            who = text(": ", named(others), ".") if others else ", and the config lists no other approver."
            why = (
                "You asked for this change"
                if user == requester.user
                else f"You hold the token of the agent {requester.client}, which asked for this change"
            )
            raise Refusal(why, ", so someone else must approve it", who, private=True)
        deed = f"approve or deny changes to {service}"
        await self._admit_listed(Actor(user=user), rules.approvers, deed, "approvers", fresh=True)

    async def approves_alone(self, service: Service, plan: Plan, requester: Actor) -> bool:
        rules = service.rules
        own = rules.approvals == 1 and rules.may_self_approve(plan.traits)
        return own and await self._among(requester.user or "", rules.approvers)

    async def may_withdraw(
        self, services: Iterable[Service], plan: Plan, requester: Actor, user: str, deed: str
    ) -> None:
        """Denying, cancelling and stopping write nothing, so the requester or any one approver may."""
        await self.admit(user, fresh=True)
        approvers = tuple(dict.fromkeys(who for each in services for who in each.rules.approvers))
        if not (await self._asked(plan, requester, user) or await self._among(user, approvers, fresh=True)):
            raise Refusal("Only ", requester.shown, f" or an approver may {deed}.", private=True)

    async def may_abandon(self, subject: str, approved_by: Sequence[str], user: str) -> None:
        """Dropping what is owed to a service that has left the config, and so has no approvers of its own."""
        await self.admit(user, fresh=True)
        if user not in approved_by and not await self._approves_all(
            self._runtime.config.services.values(), user
        ):
            raise Refusal(
                f"{subject} has left the config, so only ", named(approved_by),
                " or an approver of every service may drop its put-back.", private=True,
            )  # fmt: skip

    async def may_break_glass(self, service: Service, user: str) -> None:
        deed, members = f"break glass on {service}", service.rules.break_glass
        await self._admit_listed(Actor(user=user), members, deed, "break_glass", fresh=True)

    async def may_show_logs(self, service: Service, where: str) -> None:
        if service.rules.logs_in_shared_channels:
            return
        with looking_up("who can read this channel"):
            shared = await self._runtime.directory.is_shared(where)
        if shared:
            raise Refusal(
                "This channel is shared with people outside the organisation, so I don't post logs here. "
                "Ask in another channel or a DM, or set ",
                code("logs_in_shared_channels"),
                ".",
                private=True,
            )

    async def _admit_listed(
        self, actor: Actor, members: Sequence[str] | None, deed: str, key: str, *, fresh: bool
    ) -> None:
        """Whoever holds an agent's token can name any `user`, so its holders must be on the list as well."""
        if actor.user:
            _, listed_there = await gather(
                self.admit(actor.user, fresh=fresh), self._standing(actor.user, members, fresh=fresh)
            )
            if listed_there is not True:
                raise listed_there or _only(members, deed, key)
        if not actor.client or members is None:
            return
        holders = self._runtime.fleet.holders(actor)
        if not (holders or actor.user):
            raise Refusal(
                "Only ", named(members) or "nobody", f" may {deed}, and this call names no person. "
                f"Pass `user`, or set mcp.clients.{actor.client}.holders.",
            )  # fmt: skip
        for holder in (each for each in holders or () if each not in members):
            people = await self._members_of(holder, fresh=fresh) if holder.startswith("S") else {holder}
            for person in sorted(people):
                if not await self._among(person, members, fresh=fresh):
                    raise Refusal(
                        member(person), f" holds the token of {actor.client}, and may not {deed}. "
                        f"Add them to `{key}`, or give the agent a token that they do not have.",
                    )  # fmt: skip

    async def _asked(self, plan: Plan, requester: Actor, user: str) -> bool:
        holders = (*plan.holders, *(self._runtime.fleet.holders(requester) or ()))
        return user == requester.user or await self._among(user, holders, fresh=True)

    async def _sees_the_only_one(self, services: Sequence[Service], user: str) -> None:
        """A whole environment's lock shows nothing of any one service."""
        if len(services) == 1:
            await self.may_read(services[0], Actor(user=user), fresh=True)

    async def _approves_all(self, services: Iterable[Service], user: str) -> bool:
        lists = {each.rules.approvers for each in services}
        return all(await gather(*(self._among(user, each, fresh=True) for each in lists)))

    async def _among(self, user: str, members: Sequence[str] | None, *, fresh: bool = False) -> bool:
        if isinstance(found := await self._standing(user, members, fresh=fresh), Refusal):
            raise found
        return found

    async def _standing(self, user: str, members: Sequence[str] | None, *, fresh: bool) -> bool | Refusal:
        """Whether the list has the user, or why that is not known. None stands for every full member."""
        if members is None or user in members:
            return True

        async def is_in(group: str) -> bool | Refusal:
            try:
                return user in await self._members_of(group, fresh=fresh)
            except Refusal as refusal:  # one broken group must not lock out the members of another
                return refusal

        found = await gather(*(is_in(each) for each in dict.fromkeys(members) if each.startswith("S")))
        return True in found or next((each for each in found if isinstance(each, Refusal)), False)

    async def _members_of(self, group: str, *, fresh: bool) -> frozenset[str]:
        with looking_up(f"the user group {group}"):
            return await self._runtime.directory.members(group, fresh=fresh)

    def _client_may(self, service: Service, actor: Actor) -> None:
        if not actor.client:
            return
        mcp = self._runtime.config.file.mcp
        client = mcp.clients.get(actor.client) if mcp else None
        if not client or service.environment not in client.environments:
            raise Refusal(
                f"The client {actor.client} may not act in {service.environment}. "
                f"Its environments are set in mcp.clients.{actor.client}.environments."
            )


async def _allowed(*checks: Awaitable[None]) -> bool:
    try:
        await gather(*checks)
    except CannotTell:
        raise
    except Refusal:
        return False
    return True


def _only(members: Sequence[str] | None, deed: str, key: str) -> Refusal:
    if not members:
        return Refusal(f"Nobody may {deed}: ", code(key), " in the config is empty.", private=True)
    return Refusal("Only ", named(members), f" may {deed}. Ask one of them.", private=True)
