"""Takes secrets out of text before it is stored, shown or sent anywhere.

A secret is known by its shape, by the name that it is paired with, or by its look and its place. Digests,
commit hashes, UUIDs and named ids stay readable. Each rule only reports spans. They are merged and replaced
together, so one rule cannot cut a secret in half and hide the rest from another.
"""

from backends.redaction.redactor import (
    Redactor,
    built_in,
    redact_evidence,
    redact_values,
    secrets_in,
    shortened,
    shown_beside,
    with_variables,
)
from backends.redaction.spans import REDACTED

__all__ = [
    "REDACTED",
    "Redactor",
    "built_in",
    "redact_evidence",
    "redact_values",
    "secrets_in",
    "shortened",
    "shown_beside",
    "with_variables",
]
