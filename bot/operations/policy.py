"""Who may read, request and approve. Anything that cannot be looked up is refused."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from bot.config.resolved import Service
from bot.domain.people import Actor, LookupFailed, Person
from bot.domain.replies import Refusal, channel, code, listed, named, text
from bot.domain.traits import Traits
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

    async def among(self, user: str, members: Sequence[str] | None, *, fresh: bool = False) -> bool:
        """None stands for every full member."""
        if members is None or user in members:
            return True
        failure = None
        for group in (each for each in members if each.startswith("S")):
            try:
                with looking_up(f"the user group {group}"):
                    if user in await self._runtime.directory.members(group, fresh=fresh):
                        return True
            except Refusal as refusal:  # one broken group must not lock out the members of another
                failure = refusal
        if failure:
            raise failure
        return False

    async def may_read(self, service: Service, actor: Actor) -> None:
        self._client_may(service, actor)
        if actor.user:
            await self.admit(actor.user)
            if not await self.among(actor.user, service.rules.readers):
                raise _only(service.rules.readers, f"see {service}", "readers")

    async def may_request(self, service: Service, actor: Actor, *, fresh: bool = False) -> None:
        self._client_may(service, actor)
        if actor.user:
            await self.admit(actor.user, fresh=fresh)
            if not await self.among(actor.user, service.rules.requesters, fresh=fresh):
                raise _only(service.rules.requesters, f"ask for changes to {service}", "requesters")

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

    async def may_decide(self, service: Service, user: str) -> None:
        await self.admit(user, fresh=True)
        if not await self.among(user, service.rules.approvers, fresh=True):
            raise _only(service.rules.approvers, f"approve or deny changes to {service}", "approvers")

    async def may_approve(self, service: Service, traits: Traits, requester: Actor, user: str) -> None:
        if user == requester.user and not service.rules.may_self_approve(traits):
            others = [each for each in service.rules.approvers if each != user]
            who = text(": ", named(others), ".") if others else ", and the config lists no other approver."
            raise Refusal("You asked for this change, so someone else must approve it", who, private=True)
        await self.may_decide(service, user)

    async def may_break_glass(self, service: Service, user: str) -> None:
        await self.admit(user, fresh=True)
        if not await self.among(user, service.rules.break_glass, fresh=True):
            raise _only(service.rules.break_glass, f"break glass on {service}", "break_glass")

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


def _only(members: Sequence[str] | None, deed: str, key: str) -> Refusal:
    if not members:
        return Refusal(f"Nobody may {deed}: ", code(key), " in the config is empty.", private=True)
    return Refusal("Only ", named(members), f" may {deed}. Ask one of them.", private=True)
