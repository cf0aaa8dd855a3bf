"""Takes secrets out of text before it is stored, shown or sent anywhere.

A secret is known by its shape or by the name that it is paired with, never by how random it looks alone, so
digests, commit hashes, UUIDs and trace ids stay readable. Each rule only reports spans. They are merged and
replaced together, so one rule cannot cut a secret in half and hide the rest from another.
"""

from bot.domain.redaction.redactor import Redactor, redact_evidence, redact_values, with_variables
from bot.domain.redaction.spans import REDACTED

__all__ = ["REDACTED", "Redactor", "redact_evidence", "redact_values", "with_variables"]
