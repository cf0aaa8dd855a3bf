"""Typed arguments. An action's exact command, usage, form, questions and schemas all follow from its slots.

class Arguments(ServiceArguments):
    memory: Annotated[str, Quantity(sample="512Mi")]
"""

from bot.actions.slots.amounts import Canary, Count, Quantity, Replicas, Size
from bot.actions.slots.base import Misfit, Slot, Unfinished
from bot.actions.slots.places import Covered, Environment, Excluding, Service, Source
from bot.actions.slots.revisions import Revision, RevisionSlot, Target
from bot.actions.slots.settings import Parameters, SettingName, SettingValue
from bot.actions.slots.texts import AlertName, Choice, Filter, Flag, Instance, Pod, Reason, Setting, Text
from bot.actions.slots.times import Duration, Lookback, Since, Time

__all__ = [
    "AlertName", "Canary", "Choice", "Count", "Covered", "Duration", "Environment", "Excluding", "Filter",
    "Flag", "Instance", "Lookback",
    "Misfit", "Parameters", "Pod", "Quantity", "Reason", "Replicas", "Revision", "RevisionSlot", "Service",
    "Setting", "SettingName", "SettingValue", "Since", "Size", "Slot", "Source", "Target", "Text", "Time",
    "Unfinished",
]  # fmt: skip
