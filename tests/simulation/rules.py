"""The steps of a conversation, and the rules that draw them.

A step depends on nothing that the bot has said. So a conversation is plain data, which can be shortened by
leaving steps out, and played again on another platform.
"""

from dataclasses import dataclass

from hypothesis import strategies as st

from tests.simulation.estate import APPS, GROUP, JOB, SERVICES, WEB, WORKER


@dataclass(frozen=True)
class Change:
    """Ask for a field to be changed. `pick` chooses among the values that make sense at that moment."""

    by: str
    services: tuple
    name: str
    pick: int
    minutes: int | None = None
    approved: bool = True  # or the card is left open


@dataclass(frozen=True)
class Act:
    """Ask for something that changes no field. A `{pod}` in the words is one of the first service's."""

    by: str
    services: tuple
    words: str


@dataclass(frozen=True)
class GoBack:
    by: str
    verb: str
    subject: str | None  # a service or the group
    steps: int | None = None  # how far `rollback since` reaches back


@dataclass(frozen=True)
class Outside:
    tool: str
    services: tuple
    picks: tuple  # pairs of a field's name and a pick
    reloader: bool = False


@dataclass(frozen=True)
class Lock:
    """Lock a service, or unlock it if it is locked."""

    service: str
    minutes: int


@dataclass(frozen=True)
class Press:
    """Press a button that the bot has shown. `pick` counts back from the newest of those kinds."""

    kinds: tuple
    pick: int


@dataclass(frozen=True)
class Propose:
    """The requester of a timed change, who is no approver, presses its Extend or Keep."""

    kind: str
    pick: int
    seconded: bool  # an approver then presses too


@dataclass(frozen=True)
class Revise:
    """Edit the message of the newest waiting card, or delete it. If no card waits, `first` is asked for."""

    first: Change
    to: Change | None  # None deletes the message


@dataclass(frozen=True)
class HalfConfig:
    """The config is reloaded without a service, and again with it once the minutes have passed."""

    service: str
    minutes: int


@dataclass(frozen=True)
class Restore:
    """The database goes back to a backup, and the minutes pass before anyone confirms its put-backs."""

    minutes: int


@dataclass(frozen=True)
class Wait:
    minutes: int


@dataclass(frozen=True)
class RestartBot:
    minutes: int = 0  # for which it stays down
    midway: bool = False  # not now, but just after the next approval


BAD = -1  # the pick of the image that crashes
_one_of = st.sampled_from
_person, _pick, _minutes = _one_of(("alice", "dave")), st.integers(0, 2), _one_of((15, 35, 75))
_app, _service = _one_of(((WEB,), (WORKER,))), _one_of([(each,) for each in SERVICES])
_setting = _one_of(("MODE", "memory", "replicas"))


def _step(kind, *arguments, **options):
    def drawn(value):
        return value if isinstance(value, st.SearchStrategy) else st.just(value)

    return st.builds(kind, *map(drawn, arguments), **{name: drawn(each) for name, each in options.items()})


def _picks(*names):
    return st.lists(st.tuples(_one_of(names), _pick), max_size=3, unique_by=lambda pair: pair[0]).map(tuple)


_upgrade = st.builds(
    lambda image, rest: (("image", image), *rest),
    _one_of((0, 1, 0, 1, BAD)),
    _picks("POOL", "MODE", "replicas", "memory"),
)
_edit = st.tuples(st.tuples(_one_of(("image", "MODE", "memory", "replicas")), _pick))
_pool = st.tuples(st.tuples(st.just("POOL"), _pick))
_waiting = _step(Change, _person, _app, _setting | st.just("image"), _pick, approved=False)
_corrected = _step(Change, _person, _app, _setting, _pick, st.none() | _minutes, st.booleans())

RULES = {
    "deploy": _step(Change, _person, _service, "image", _pick),
    "deploy_bad": _step(Change, _person, _one_of(((WEB,), (WORKER,), SERVICES)), "image", BAD),
    "deploy_group": _step(Change, _person, SERVICES, "image", _pick),
    "change": _step(Change, _person, _app, _setting, _pick),
    "change_timed": _step(Change, _person, _app, _setting, _pick, _minutes),
    "change_group": _step(Change, _person, APPS, _setting, _pick),
    "change_group_timed": _step(Change, _person, APPS, _setting, _pick, _minutes),
    "set_shared": _step(Change, _person, _one_of(((WEB,), (WORKER,), APPS)), "POOL", _pick),
    "set_shared_timed": _step(Change, _person, _app, "POOL", _pick, _minutes),
    "suspend_or_resume": _step(Change, _person, (JOB,), "suspended", _pick),
    "suspend_timed": _step(Change, _person, (JOB,), "suspended", 0, _minutes),
    "silence": _step(Change, _person, _app, "silenced", 0, _minutes),
    "leave_card_open": _waiting,
    "edit_request": _step(Revise, _waiting, _corrected),
    "delete_request": _step(Revise, _waiting, None),
    "restart": _step(Act, _person, (WEB,), f"restart {WEB}"),
    "restart_group": _step(Act, _person, APPS, f"restart {WEB} and {WORKER}"),
    "restart_group_with_job": _step(Act, _person, APPS, f"restart {GROUP}"),
    "restart_pod": _step(Act, _person, (WORKER,), f"restart {WORKER} instance {{pod}}"),
    "run": _step(Act, _person, (JOB,), f"run {JOB}"),
    "rollback": _step(GoBack, _person, "rollback", _one_of(SERVICES)),
    "rollback_group": _step(GoBack, _person, "rollback", GROUP),
    "undo": _step(GoBack, _person, "undo", _one_of(SERVICES)),
    "undo_group": _step(GoBack, _person, "undo", GROUP),
    "rollback_since": _step(GoBack, _person, "rollback", _one_of((None, GROUP, WEB)), _one_of((1, 3, 8, 40))),
    "helm_upgrade": _step(Outside, "helm", SERVICES, _upgrade),
    "kubectl": _step(Outside, "kubectl", _app, _edit),
    "kubectl_suspend": _step(Outside, "kubectl", (JOB,), (("suspended", 0),)),
    "kubectl_config": _step(Outside, "kubectl", APPS, _pool),
    "reloader": _step(Outside, "kubectl", APPS, _pool, reloader=True),
    "lock": _step(Lock, _one_of(SERVICES), _minutes),
    "press_undo": _step(Press, ("undo", "undo all", "roll back"), st.integers(0, 7)),
    "press_timer": _step(Press, ("keep", "extend"), _pick),
    "requester_presses_timer": _step(Propose, _one_of(("keep", "extend")), _pick, st.booleans()),
    "press_handover": _step(Press, ("unlock", "resume", "lift"), _pick),
    "press_approve": _step(Press, ("approve",), _pick),
    "wait": _step(Wait, _one_of((10, 3, 30))),
    "wait_long": _step(Wait, _one_of((20, 80))),
    "restart_bot": _step(RestartBot, _one_of((0, 40))) | _step(RestartBot, midway=True),
    "half_written_config": _step(HalfConfig, _one_of(SERVICES), _one_of((1, 10, 40))),
    "restore_backup": _step(Restore, _one_of((1, 40, 80))),
}
