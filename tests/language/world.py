"""The reference catalogue, as a config with no platform behind it."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from backends.contract import Settings, Target
from bot.app.registry import built_in
from bot.config.resolved import Config, Service
from bot.config.settings import ConfigFile, Rules
from bot.language import Interpreter

ACTIONS = built_in().actions
SERVICES = {
    "checkout": [], "payments-api": ["payments"], "search": [], "web-frontend": ["frontend"],
    "billing-worker": [], "auth": [],
}  # fmt: skip
ENVIRONMENTS = {
    "production": {"aliases": ["prod"], "default": True},
    "staging": {"aliases": ["stg", "stage"]},
}


class StillClock:
    def __init__(self):
        self.time = datetime(2026, 1, 5, 9, tzinfo=UTC)

    def now(self):
        return self.time

    async def sleep(self, seconds):
        self.time += timedelta(seconds=seconds)


def config(models=None, services=SERVICES, environments=ENVIRONMENTS, second_opinion=()):
    file = ConfigFile.model_validate(
        {
            "models": models or {},
            "backends": {"main": {"kind": "none"}},
            "environments": environments,
            "services": {name: {"aliases": aliases} for name, aliases in services.items()},
        }
    )
    merged = {
        (name, place): Service(
            Target(name, place, Settings()), "main", Rules(second_opinion=place in second_opinion)
        )
        for name in services
        for place in environments
    }
    return Config(file, Path(), {"main": Settings()}, merged)


def interpreter(models=None, environ=None, clock=None, actions=ACTIONS, **catalogue):
    return Interpreter(config(models, **catalogue), actions, environ or {}, clock or StillClock())


def without_models(**catalogue):
    return interpreter({"embedded": {"enabled": False}}, **catalogue)


def shape(understanding):
    """Each call as one flat dict."""
    return [{"action": call.action, **call.arguments} for call in understanding.calls]
