"""What every part of a running bot shares."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from backends.contract import Backend, Binding, Clock
from bot.actions.base import Action, Actions
from bot.config.settings import Config, Rules, Service
from bot.domain.calls import nearest
from bot.domain.people import Directory
from bot.domain.replies import Refusal, code, listed
from bot.store.database import Store
from bot.telemetry import Telemetry


@dataclass(frozen=True)
class Fleet:
    """One reading of the config, with its actions, bound to its platforms."""

    config: Config
    actions: Actions
    backends: Mapping[str, Backend]
    bindings: Mapping[tuple[str, str], Binding]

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
            raise Refusal(f'I don\'t know a service called "{word}". Did you mean ', close, "?")
        return name

    def service(self, word: str, environment: str | None) -> Service:
        name, where = self.service_name(word), self.environment(environment)
        if not (service := self.config.services.get((name, where))):
            places = [each for owner, each in self.config.services if owner == name]
            raise Refusal(f"{name} does not run in {where}. It runs in ", listed(places, "and"), ".")
        return service

    def binding(self, service: Service) -> Binding:
        return self.bindings[service.name, service.environment]

    def rules(self, service: str, environment: str) -> Rules:
        """The built-in ones for a service that has left the config, so that its cards still render."""
        found = self.config.services.get((service, environment))
        return found.rules if found else Rules()

    def news_channel(self, service: Service) -> str | None:
        file = self.config.file
        choices = (
            service.rules.channel,
            *(service.rules.channels or ()),
            file.alerts.channel if file.alerts else None,
            file.slack.audit_channel,
        )
        return next(filter(None, choices), None)


@dataclass
class Runtime:
    fleet: Fleet  # replaced whole when the config changes
    store: Store
    directory: Directory
    clock: Clock
    telemetry: Telemetry = field(default_factory=Telemetry)

    @property
    def config(self) -> Config:
        return self.fleet.config
