"""From a message to typed calls: exact commands, models, and the grounding that checks them."""

from bot.language.embedded import download as download_embedded_model
from bot.language.interpreter import Connections, Interpreter
from bot.language.meaning import Context, Question, Understanding, Usage
from bot.language.slack_text import plain_text

__all__ = [
    "Connections",
    "Context",
    "Interpreter",
    "Question",
    "Understanding",
    "Usage",
    "download_embedded_model",
    "plain_text",
]
