"""Fills in a query's variables. No I/O."""

import re
from collections.abc import Mapping

from backends.contract import Refused

_VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})")
STRING = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`"""
_TOKEN = re.compile(
    rf"(?P<comment>#[^\n]*)|(?P<match>[=!]~\s*)?(?P<string>{STRING})|\$(?:\w+|\{{\w+\}})", re.DOTALL
)


def literal_pattern(text: str) -> str:
    """An RE2 pattern that matches just this text."""
    return re.sub(r"([\\.+*?()|\[\]{}^$])", r"\\\1", text)


def fill(query: str, variables: Mapping[str, str]) -> str:
    """Put values in for `$name` so that none can end its string or widen a match.

    `$pods` is a pattern already. Names that we do not know stay, since `label_replace` uses `$name` too.
    """

    def token(found: re.Match[str]) -> str:
        if found["comment"]:
            return found[0]
        quote = found["string"][0] if found["string"] else ""

        def variable(use: re.Match[str]) -> str:
            name = use[1] or use[2]
            if name not in variables:
                return use[0]
            value = variables[name]
            if found["match"] and name != "pods":
                value = literal_pattern(value)
            if quote in ('"', "'"):
                return value.replace("\\", "\\\\").replace(quote, "\\" + quote).replace("\n", "\\n")
            if ("`" in value) if quote else not re.fullmatch(r"[\w:]+", value, re.ASCII):
                raise Refused(f"${name} cannot stand where this query has it. Put it inside double quotes.")
            return value

        return _VARIABLE.sub(variable, found[0])

    return _TOKEN.sub(token, query)
