"""Judges a fault run from the outside: what people did, what the platform took, what chat shows.

It imports nothing of the product, and recomputes the audit chain itself.
"""

import hmac
import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

TAKEOVER_LIMIT = 15
RESUME_LIMIT = 30  # for a takeover while the database itself is silent or full
HOLD, TIMEOUT = 0.5, 60
LATEST = 60  # seconds past its time, for a verdict, a scheduled change or a put-back
EARLY = ("denied", "expired", "stale", "cancelled")
ENDINGS = ("succeeded", "failed", "unverified", "superseded", *EARLY)
VERDICT = re.compile(
    rf"(?:(succeeded|failed|unverified|superseded) after|: ({'|'.join(EARLY)})\.).*, operation (\w{{12}})$",
    re.DOTALL,
)
GROUP_ENDING = re.compile(
    rf"(?:(succeeded|failed|unverified|stopped) after|: ({'|'.join(EARLY)})\.).*(?:the|,) batch (\w{{12}})$",
    re.DOTALL,
)
KINDS = (
    "unapproved changes",
    "repeated changes",
    "lost changes",
    "groups out of order",
    "untrue verdicts",
    "late changes or verdicts",
    "requests without an answer",
    "operations without a verdict",
    "duplicate cards or verdicts",
    "decided cards with buttons",
    "audit faults",
    "slow takeovers",
    "other faults",
)


class Write(NamedTuple):
    operation: str
    service: str
    kind: str
    value: str
    at: float


class Pod(NamedTuple):
    service: str
    revision: str
    started: float
    ended: float
    healthy: bool
    sampled: bool  # its metrics never stopped
    name: str


class Click(NamedTuple):
    operation: str
    user: str
    button: str
    at: float


class Said(NamedTuple):
    thread: str | None
    text: str
    card: str | None  # the operation that its Approve button named, now or earlier
    has_buttons: bool


@dataclass
class Asked:
    thread: str
    service: str
    kind: str
    value: str | None  # None where the bot picks it
    quorum: int
    operation: str | None = None
    must_run: bool = False  # enough people approved, and nobody said no
    moved: bool = False  # someone else changed the workload after the preview
    lasts: float | None = None  # seconds until it is put back
    before: str | None = None  # the value that it is put back to
    run_at: float | None = None
    members: tuple[str, ...] = ()  # of a group, in the order in which they must go


@dataclass
class Evidence:
    approvers: tuple[str, ...]
    audit_key: str
    asked: list[Asked] = field(default_factory=list)
    clicks: list[Click] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    said: list[Said] = field(default_factory=list)
    audit: list[list] = field(default_factory=list)  # the table's rows, in the order of its columns
    pods: list[Pod] = field(default_factory=list)
    takeovers: list[float] = field(default_factory=list)
    resumptions: list[float] = field(default_factory=list)
    platform_silent: list[tuple[float, float]] = field(default_factory=list)
    other: list[str] = field(default_factory=list)


def verdict_in(text):
    """The operation and how it ended, if this is a verdict."""
    found = VERDICT.search(text)
    return found and (found[3], found[1] or found[2])


def ending_in(text):
    """Like `verdict_in`, and for a group's card too."""
    found = GROUP_ENDING.search(text)
    return (found[3], found[1] or found[2]) if found else verdict_in(text)


def check(evidence):
    """Every violation, by kind."""
    found = {kind: [] for kind in KINDS}
    verdicts = defaultdict(list)
    for operation, ending in filter(None, (verdict_in(each.text) for each in evidence.said)):
        verdicts[operation].append(ending)
    evidence, faults = _by_member(evidence, verdicts)
    for kind, what in faults:
        found[kind].append(what)
    for judge in (_changes, _promises, _verdicts, _chat, _audit):
        for kind, what in judge(evidence, verdicts):
            found[kind].append(what)
    found["slow takeovers"] = [f"{each:.1f} s" for each in evidence.takeovers if each > TAKEOVER_LIMIT]
    found["slow takeovers"] += [f"{each:.1f} s" for each in evidence.resumptions if each > RESUME_LIMIT]
    found["other faults"] = list(evidence.other)
    return found


def _by_member(evidence, verdicts):
    """Each group as requests and clicks for its members, so that all else is judged as for any change."""
    members, ended, endings = defaultdict(dict), {}, defaultdict(list)
    for row in evidence.audit:
        if card := json.loads(row[8]).get("batch"):
            members[card][row[5]] = row[3]
            ended |= {row[3]: row[2]} if row[2] in ENDINGS else {}
    for each in evidence.said:
        if found := GROUP_ENDING.search(each.text):
            endings[found[3]].append(found[1] or found[2])
    for card, own in members.items():
        for operation in own.values():  # one that never started is told of by its group's ending
            if endings[card] and ended.get(operation) in EARLY:
                verdicts[operation].append(ended[operation])
    asked = [each for each in evidence.asked if not each.members]
    faults, written, at = (
        [],
        {each.operation: each.at for each in evidence.writes},
        _times(evidence, "succeeded"),
    )
    for request in (each for each in evidence.asked if each.members and each.operation):
        if request.operation not in members:  # only one member had to move, so it got a card of one
            # With no entry at all it keeps its own name, and the audit's judge reports what is missing.
            service = next((row[5] for row in evidence.audit if row[3] == request.operation), request.service)
            asked.append(replace(request, service=service, members=()))
            continue
        own, clear_since = members[request.operation], 0
        for service in (each for each in request.members if each in own):
            operation = own[service]
            must_run = request.must_run and clear_since is not None
            asked.append(
                replace(request, service=service, operation=operation, must_run=must_run, members=())
            )
            if operation in written and (clear_since is None or written[operation] < clear_since):
                faults.append(("groups out of order", f"{operation} did not wait for a success: {request}"))
            clear_since = None if clear_since is None else at.get(operation)
    for card, own in members.items():
        if len(endings[card]) != 1:
            kind = "duplicate cards or verdicts" if endings[card] else "operations without a verdict"
            faults.append((kind, f"the group's card {card} ended {endings[card]}"))
        elif (endings[card] == ["succeeded"]) != all(each in at for each in own.values()):
            faults.append(("untrue verdicts", f"the group's card {card} is said to have {endings[card][0]}"))
    clicks = [
        click._replace(operation=each)
        for click in evidence.clicks
        for each in (members[click.operation].values() if click.operation in members else [click.operation])
    ]
    # A group's card stands for its first member's.
    first = {card: next(iter(own.values())) for card, own in members.items() if own}
    said = [each._replace(card=first.get(each.card, each.card)) for each in evidence.said]
    return replace(evidence, asked=asked, clicks=clicks, said=said), faults


def _changes(evidence, verdicts):
    asked = {each.operation: each for each in evidence.asked if each.operation}
    writes = Counter(write.operation for write in evidence.writes)
    put_backs = {back for _, _, back in _timed(evidence)}
    for write in (each for each in evidence.writes if each not in put_backs):
        request = asked.get(write.operation)
        approved_by = {
            click.user
            for click in evidence.clicks
            if (click.operation, click.button) == (write.operation, "approve") and click.at < write.at
        }
        if not request or len(approved_by & set(evidence.approvers)) < request.quorum:
            yield "unapproved changes", f"{write} had only the approval of {sorted(approved_by)}"
        elif request.moved or write[1:4] != (request.service, request.kind, request.value or write.value):
            yield "unapproved changes", f"{write} is not what was approved: {request}"
    for operation, count in writes.items():
        if count > 1:
            yield "repeated changes", f"{operation} was written {count} times"
    for operation, request in asked.items():
        if request.must_run and not writes[operation]:
            said = [each.text for each in evidence.said if each.text.endswith(operation)]
            yield "lost changes", f"{request} was approved and never written: {said}"


def _timed(evidence):
    """Each timed change that was written, with the write that put it back: the next on its service."""
    timed = {each.operation: each for each in evidence.asked if each.lasts and each.operation}
    asked = {each.operation for each in evidence.asked}
    for number, write in enumerate(evidence.writes):
        if request := timed.get(write.operation):
            after = next(
                (each for each in evidence.writes[number + 1 :] if each.service == write.service), None
            )
            is_back = after and after.operation not in asked and after[2:4] == (write.kind, request.before)
            yield request, write, after if is_back else None


def _times(evidence, *events):
    return {row[3]: datetime.fromisoformat(row[1]).timestamp() for row in evidence.audit if row[2] in events}


def _promises(evidence, verdicts):
    started, ended = _times(evidence, "started"), _times(evidence, *ENDINGS)
    locks = [
        (
            row[5],
            *(datetime.fromisoformat(each).timestamp() for each in (row[1], json.loads(row[8])["until"])),
        )
        for row in evidence.audit
        if row[2] == "locked"
    ]
    for request, write, back in _timed(evidence):
        if not back:
            yield "lost changes", f"{write} was never put back"
            continue
        due, began = (
            started.get(write.operation, write.at) + request.lasts,
            started.get(back.operation, back.at),
        )
        held = [(start, end) for service, start, end in locks if service == write.service and start < began]
        if back.at < due or any(began < end for _, end in held):
            yield "unapproved changes", f"{back} came before its time, or under a lock"
        if back.at > max([due, ended.get(write.operation, due), *(end for _, end in held)]) + LATEST:
            yield "late changes or verdicts", f"{back} was due at {due}"
    written = {write.operation: write.at for write in evidence.writes}
    for request in evidence.asked:
        if (
            request.run_at
            and not 0 <= written.get(request.operation, request.run_at) - request.run_at <= LATEST
        ):
            yield "late changes or verdicts", f"{request} was written at {written[request.operation]}"
    for operation, began in started.items():
        if ended.get(operation, began) > began + TIMEOUT + HOLD + LATEST:
            yield "late changes or verdicts", f"{operation} took {ended[operation] - began:.0f} s"


def _verdicts(evidence, verdicts):
    """Against the platform's own record of its pods, at the moment of the verdict."""
    written, ended, pods = (
        {each.operation: each for each in evidence.writes},
        _times(evidence, *ENDINGS),
        defaultdict(list),
    )
    for pod in evidence.pods:
        pods[pod.service].append(pod)
    for operation, endings in verdicts.items():
        write, at = written.get(operation), ended.get(operation, 0)
        if not write:
            true = endings[0] in (*EARLY, "failed")
        elif write.kind in ("suspend", "run"):  # a job has no pods, and its runs here never fail
            true = endings[0] == "succeeded" or (endings[0] == "unverified" and _unseen(evidence, write, at))
        else:
            alive = [pod for pod in pods[write.service] if pod.started <= at < pod.ended]
            well = bool(alive) and all(pod.healthy and pod.sampled for pod in alive)
            ours = [pod for pod in pods[write.service] if pod.revision == write.value]
            if write.kind == "scale":
                arrived = len(alive) == int(write.value)
            elif write.kind in ("set", "resize", "evict"):
                ours = [pod for pod in alive if pod.started > write.at]
                left = [pod for pod in alive if pod not in ours]
                replaced = all(pod.name != write.value for pod in left) if write.kind == "evict" else not left
                arrived = replaced and bool(ours) and all(pod.started <= at - HOLD for pod in ours)
            else:
                arrived = all(pod.revision == write.value and pod.started <= at - HOLD for pod in alive)
            true = {
                "succeeded": well and arrived,
                "failed": any(not pod.healthy for pod in ours),
                "unverified": _unseen(evidence, write, at) or any(not pod.sampled for pod in ours),
                "superseded": not arrived,
            }.get(endings[0], False)
        if not true:
            seen = (
                [pod for pod in pods[write.service] if pod.ended > write.at and pod.started <= at]
                if write
                else []
            )
            said = [each.text for each in evidence.said if each.text.endswith(operation)]
            yield (
                "untrue verdicts",
                f"{operation} is said to have ended {endings[0]} at {at}, after {write}: {said} {seen}",
            )


def _unseen(evidence, write, verdict_at):
    return any(start < verdict_at and write.at < end for start, end in evidence.platform_silent)


def _chat(evidence, verdicts):
    answered = {each.thread for each in evidence.said}
    cards = Counter(each.card for each in evidence.said if each.card)
    in_thread = Counter(each.thread for each in evidence.said if each.card)
    for request in evidence.asked:
        if request.thread not in answered:
            yield "requests without an answer", str(request)
        if in_thread[request.thread] > 1 + request.moved:  # a stale preview is followed by a fresh one
            yield "duplicate cards or verdicts", f"{in_thread[request.thread]} cards for {request}"
    for operation in {*cards, *(row[3] for row in evidence.audit if row[3])}:
        if not verdicts.get(operation):
            yield "operations without a verdict", operation
        if cards[operation] > 1 or len(verdicts.get(operation, ())) > 1:
            yield "duplicate cards or verdicts", operation
    for each in evidence.said:
        if each.card and each.has_buttons and verdicts.get(each.card):
            yield "decided cards with buttons", each.card


def _audit(evidence, verdicts):
    previous, events = "", defaultdict(list)
    for number, (*content, stored) in enumerate(evidence.audit, 1):
        signed = json.dumps([previous, *content], separators=(",", ":")).encode()
        if content[0] != number or stored != hmac.digest(evidence.audit_key.encode(), signed, "sha256").hex():
            yield "audit faults", f"the chain breaks at entry {number}"
            return
        previous = stored
        events[content[3]].append(content[2])
    for each in evidence.said:
        for number, start in re.findall(r"Audit entry (\d+), (?:head|hash) (\w+)", each.text):
            if int(number) > len(evidence.audit) or not evidence.audit[int(number) - 1][-1].startswith(start):
                yield "audit faults", f"chat cites entry {number}, which the log does not hold"
    written = {write.operation for write in evidence.writes}
    for operation, endings in verdicts.items():
        recorded = events[operation]
        if [event for event in recorded if event in ENDINGS] != endings[:1]:
            yield "audit faults", f"{operation} ended {endings} in chat, and the log has {recorded}"
        started = recorded.count("started")
        if recorded.count("previewed") != 1 or started > 1 or (operation in written and not started):
            yield "audit faults", f"{operation} has the entries {recorded}"
