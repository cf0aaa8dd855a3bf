"""From a message to typed calls: exact commands, readers, and the checks on what they read."""

from bot.language.embedded import download as download_embedded_model
from bot.language.followups import may_be_for_a_card
from bot.language.interpreter import Connections, Interpreter
from bot.language.meaning import Card, Context, Question, Understanding, Usage
from bot.language.slack_text import plain_text

__all__ = [
    "Card",
    "Connections",
    "Context",
    "Interpreter",
    "Question",
    "Understanding",
    "Usage",
    "download_embedded_model",
    "may_be_for_a_card",
    "plain_text",
]
