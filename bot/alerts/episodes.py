"""Whether a notification carries on a firing that we know, or begins another. No I/O.

A group's key cannot tell. Separate Alertmanagers share keys, and one that has silenced an alert never says
that it resolved. The sender's address cannot either, since each peer of one Alertmanager may have its own.
So the alerts decide: the same labels with the same start are the same firing, whoever sends them.
"""

from bot.domain.alerts import Alerts


def shares_an_alert(known: Alerts, new: Alerts) -> bool:
    return bool(known.starts.items() & new.starts.items())


def continues(known: Alerts, new: Alerts) -> bool:
    if shares_an_alert(known, new):
        return True
    if not known.starts:  # It was stored before starts were.
        is_newer = known.since and new.since and new.since > known.since and new.firing
        return not is_newer and _could_be_one(known, new)
    if known.source != new.source:
        return False
    if not any(known.starts.values()) or not any(new.starts.values()):  # The sender gives no starts.
        return _could_be_one(known, new)
    if known.starts.keys() & new.starts.keys():
        # A later firing that is over has ended ours too. An earlier start is a correction of ours.
        return _has_fired_again(known, new) == new.over
    # With no alert in common, only those that a notification left out can link the two.
    was_left_out = known.unseen and new.since and known.heard_at and new.since <= known.heard_at
    return bool(was_left_out or (new.unseen and known.firing)) and _could_be_one(known, new)


def replaces(known: Alerts, new: Alerts) -> bool:
    """Whether a firing that does not continue the known one shows that no more will be heard of that."""
    if new.over or (known.starts and known.source != new.source):
        return False
    return _has_fired_again(known, new) or bool(set(known.services) & set(new.services))


def _has_fired_again(known: Alerts, new: Alerts) -> bool:
    return any(new.starts.get(each, 0) > start for each, start in known.starts.items())


def _could_be_one(known: Alerts, new: Alerts) -> bool:
    ours, theirs = ({environment for _, environment in each.services} for each in (known, new))
    return not ours or not theirs or bool(ours & theirs)
