"""The approver that `handrail init` writes when it knows no Slack ids.

It is shaped like a user group's id. The sandbox fills any group with its own people, while Slack knows no
such group, so a config that nobody edited can be tried out but lets nobody approve in earnest.
"""

from bot.config.resolved import Config

PLACEHOLDER = "S0CHANGEME"


def has_placeholder(config: Config) -> bool:
    return any(PLACEHOLDER in service.rules.approvers for service in config.services.values())
