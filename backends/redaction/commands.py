"""Passwords on command lines whose flag has no telling name, typed out or printed as a list of arguments."""

import re
from collections.abc import Iterator

from backends.redaction import extents
from backends.redaction.harmless import NO_VALUE
from backends.redaction.spans import Span, searcher

_REACH = 400  # bytes of one command
_GAP = rb"""(?: +|\\{0,3}["'], ?(?=\\{0,3}["']))"""
_OPEN = rb"""(?:\\{0,3}["'])?"""
_USER = _OPEN + rb"[\w.@\\-]{0,64}"
# By what marks the command, all that comes before its password.
_FLAGS = {
    rb"login|sshpass|mongo(?:sh|dump|restore|export|import)?|cqlsh|rabbitmqadmin": rb"-p" + _GAP,
    rb"mysql(?:dump|admin|import)?|mariadb(?:-dump)?|7z": rb"-p(?=\S)",
    rb"(?:redis|valkey|keydb)-(?:cli|benchmark)": rb"-a" + _GAP,
    rb"sqlcmd|bcp|mosquitto_[ps]ub|(?:un)?zip|ipmitool": rb"-P" + _GAP,
    rb"ldap(?:search|add|modify|delete|whoami)": rb"-w" + _GAP,
    rb"curl": rb"(?:-[uU]|--user|--proxy-user)(?:=|" + _GAP + rb")?" + _USER + rb":",
    rb"snmp(?:walk|get|set|bulkwalk|trap)": rb"-[AXc]" + _GAP,
    rb"smbclient": rb"-U" + _GAP + _USER + rb"%",
    rb"rabbitmqctl": rb"(?:add_user|change_password)" + _GAP + _USER + _GAP,
    rb"htpasswd": rb"-\w{0,5}b\w{0,5}" + _GAP + rb"\S{1,100}?" + _GAP + _USER + _GAP,
}
_PROGRAM = searcher(r"\b(?:" + b"|".join(_FLAGS).decode() + r""")(?: |\\{0,3}["'],)""")
_BY_PROGRAM = [
    (re.compile(rb"(?:" + program + rb")\W"), re.compile(rb"""(?<=[\s"'])""" + flag))
    for program, flag in _FLAGS.items()
]
_COMMAND = re.compile(rb"[^\r\n]*?(?= && | \|\|? |; |[\r\n]|\Z)")


def passwords(data: bytes) -> Iterator[Span]:
    done = 0
    for match in _PROGRAM.finditer(data):
        start = match.start()
        if start < done:
            continue
        flag = next(flag for program, flag in _BY_PROGRAM if program.match(data, start))
        for found in flag.finditer(data, start, extents.end_of(_COMMAND, data, start, start + _REACH)):
            if data.startswith(b"-", found.end()):
                continue
            span = extents.quoted(data, found.end()) or extents.bare(data, found.end())
            done = span[1]
            if not NO_VALUE.fullmatch(data, *span):
                yield span
