"""What every part of a running bot shares."""

import hashlib
import json
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from backends.contract import Backend, Binding, Check, Clock, Silences
from bot.actions.base import Action, Actions
from bot.config.resolved import Config, Service
from bot.config.settings import Rules
from bot.domain.calls import Located, nearest
from bot.domain.people import SYSTEM, Actor, Directory
from bot.domain.plans import Basis, Plan
from bot.domain.replies import Piece, Refusal, code, listed
from bot.store.database import Store
from bot.telemetry import Telemetry


class UnknownService(Refusal):
    def __init__(self, word: str, *pieces: Piece) -> None:
        super().__init__(*pieces)
        self.word = word


@dataclass(frozen=True)
class Fleet:
    """One reading of the config, with its actions, bound to its platforms."""

    config: Config
    actions: Actions
    backends: Mapping[str, Backend]
    bindings: Mapping[tuple[str, str], Binding]
    checks: Sequence[Check] = ()  # of plug-ins
    silences: Silences | None = None

    def action(self, name: str) -> Action:
        """A button or a card can outlive the plug-in that its action came from."""
        if name not in self.actions:
            raise Refusal(
                f"I have no {name} action any more. Its plug-in has left ", code("plugins"), " in the config."
            )
        return self.actions[name]

    def environment(self, word: str | None) -> str:
        catalogue = self.config.catalogue
        name = catalogue.environment(word) if word else catalogue.default_environment
        if not name:
            cause = (
                f'I don\'t know an environment called "{word}".' if word else "No environment is the default."
            )
            raise Refusal(
                f"{cause} Name one: ", listed(map(code, nearest(word or "", catalogue.environments))), "."
            )
        return name

    def service_name(self, word: str) -> str:
        catalogue = self.config.catalogue
        if not (name := catalogue.service(word)):
            close = listed(map(code, nearest(word, catalogue.services)))
            raise UnknownService(word, f'I don\'t know a service called "{word}". Did you mean ', close, "?")
        return name

    def service(self, word: str, environment: str | None) -> Service:
        name, where = self.service_name(word), self.environment(environment)
        if name in self.config.catalogue.groups or where in self.config.catalogue.pipelines:
            raise Refusal(f"That takes one service in one environment, and {name} in {where} is several.")
        if not (service := self.config.services.get((name, where))):
            places = [each for owner, each in self.config.services if owner == name]
            raise Refusal(f"{name} does not run in {where}. It runs in ", listed(places, "and"), ".")
        return service

    def waves(self, word: str | None) -> tuple[tuple[str, ...], ...]:
        """The environments of a pipeline, or the one that is named."""
        name = self.environment(word)
        return self.config.catalogue.pipelines.get(name, ((name,),))

    def services(self, word: str, environment: str | None) -> list[Service]:
        """Of a group or a pipeline, all that exist, in order. Otherwise the one."""
        name, services = self.service_name(word), self.config.services
        places = [place for wave in self.waves(environment) for place in wave]
        names = self.config.catalogue.groups.get(name, (name,))
        found = [services[each, place] for place in places for each in names if (each, place) in services]
        return found or [self.service(names[0], places[0])]

    def left_out_by(self, word: str, services: Sequence[Service]) -> list[Service]:
        """Those that a name after `except` stands for. It may be a group's or an environment's."""
        catalogue = self.config.catalogue
        # An unknown name is refused with those of the kind that it is closest to.
        known = catalogue.service(word) or catalogue.environment(word)
        closest = known or nearest(word, [*catalogue.services, *catalogue.environments])[0]
        if closest not in catalogue.services:
            places = {place for wave in self.waves(word) for place in wave}
            return [each for each in services if each.environment in places]
        name = self.service_name(word)
        return [each for each in services if each.name in catalogue.groups.get(name, (name,))]

    def apart_from(self, excluded: Sequence[str], services: Sequence[Service]) -> list[Service]:
        out = {str(each) for word in excluded for each in self.left_out_by(word, services)}
        return [each for each in services if str(each) not in out]

    def check_excluded(self, excluded: Sequence[str], services: Sequence[Service]) -> None:
        """A name that excludes nothing is refused, since it is most likely a slip for one that should."""
        for word in excluded:
            if not self.left_out_by(word, services):
                raise Refusal(
                    f"You asked to leave out {word}, and the request does not include it. "
                    "Check the name, or ask again without it."
                )

    def without(self, excluded: Sequence[str], services: Sequence[Service]) -> list[Service]:
        """What `except` leaves of a whole request, which must be something."""
        self.check_excluded(excluded, services)
        kept = self.apart_from(excluded, services)
        if excluded and not kept:
            raise Refusal("That leaves no service. Name the ones that you mean.")
        return kept

    def binding(self, service: Service) -> Binding:
        return self.bindings[service.name, service.environment]

    def rules(self, service: str, environment: str) -> Rules:
        """The built-in ones for a service that has left the config, so that its cards still render."""
        found = self.config.services.get((service, environment))
        return found.rules if found else Rules()

    def holders(self, actor: Actor) -> tuple[str, ...] | None:
        """Who has the token of an agent. None if the config does not say."""
        mcp = self.config.file.mcp
        client = mcp.clients.get(actor.client) if mcp and actor.client else None
        return client.holders if client else ()

    def basis(self, service: Service, plan: Plan, requester: Actor = SYSTEM) -> Basis:
        placement = [service.backend, service.target.placement.model_dump(mode="json", exclude_defaults=True)]
        addresses = sorted(self.binding(service).addresses)
        return Basis(
            workload=_fingerprint(addresses or placement),
            placement=_fingerprint([addresses, placement]),
            approvals=service.rules.approvals,
            self_approval=service.rules.may_self_approve(plan.traits),
            holders=self.holders(requester),
        )

    def with_basis(self, service: Service, plan: Plan, requester: Actor = SYSTEM) -> Plan:
        members = tuple(
            each.model_copy(update={"plan": self.with_basis(known, each.plan, requester)})
            if (known := self.config.services.get((each.service, each.environment)))
            else each
            for each in plan.members
        )
        return plan.model_copy(update={"basis": self.basis(service, plan, requester), "members": members})

    def why_unbound(self, subject: Located, plan: Plan, *, written: bool = False) -> str | None:
        """Why the config no longer means the workload that the plan was made for."""
        if not (service := self.config.services.get((subject.service, subject.environment))):
            return f"{subject.service} in {subject.environment} has left the config."
        then, now = plan.basis, self.basis(service, plan)
        if then and then.workload != now.workload:
            return f"The config now names another workload for {service}."
        if then and then.placement != now.placement and not written:
            return f"The config now has other settings for writing to {service}."
        return None

    def news_channel(self, service: Service) -> str | None:
        file = self.config.file
        choices = (
            service.rules.channel,
            *(service.rules.channels or ()),
            file.alerts.channel if file.alerts else None,
            file.slack.audit_channel,
        )
        return next(filter(None, choices), None)


def _fingerprint(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


@dataclass
class Runtime:
    fleet: Fleet  # replaced whole when the config changes
    store: Store
    directory: Directory
    clock: Clock
    telemetry: Telemetry = field(default_factory=Telemetry)
    process: str = field(
        default_factory=lambda: secrets.token_hex(6)
    )  # tells this run of the bot from any other
    configured_at: datetime = field(init=False)  # when `fleet` was put in force

    def __post_init__(self) -> None:
        self.use(self.fleet)

    def use(self, fleet: Fleet) -> None:
        self.fleet, self.configured_at = fleet, self.clock.now()

    @property
    def config(self) -> Config:
        return self.fleet.config
