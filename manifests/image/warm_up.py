"""Imports what a running bot may import, which compiles that and nothing else.

A pod's root is read-only, so a module that is not compiled here is compiled at every start.
"""

import importlib
import pkgutil

import backends
import bot

ON_DEMAND = (
    *("alembic.command", "boto3", "dateparser", "google.auth.transport.requests", "onnxruntime"),
    *("matplotlib.backends.backend_agg", "matplotlib.figure", "re2", "tokenizers", "unicode_rbnf"),
    *("sqlalchemy.dialects.postgresql.psycopg", "psycopg", "pydantic_ai.direct"),
    *(f"pydantic_ai.models.{vendor}" for vendor in ("anthropic", "bedrock", "google", "openai")),
)
NOT_FOR_A_BOT = ("bot.cli.__main__", "bot.store.migrations", "backends.testing")

for package in (backends, bot):
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if not module.name.startswith(NOT_FOR_A_BOT):
            importlib.import_module(module.name)
for name in ON_DEMAND:
    importlib.import_module(name)
