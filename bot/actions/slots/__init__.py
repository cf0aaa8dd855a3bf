"""Typed arguments. An action's exact command, usage, form, questions and schemas all follow from its slots.

class Arguments(ServiceArguments):
    memory: Annotated[str, Quantity(sample="512Mi")]
"""

from bot.actions.slots.amounts import Canary, Count, Quantity, Replicas
from bot.actions.slots.base import Misfit, Slot, Unfinished
from bot.actions.slots.places import Environment, Service, Source
from bot.actions.slots.revisions import Revision, RevisionSlot, Target
from bot.actions.slots.texts import Choice, Filter, Instance, Reason, Setting, Text
from bot.actions.slots.times import Duration, Lookback, Since, Time

__all__ = [
    "Canary", "Choice", "Count", "Duration", "Environment", "Filter", "Instance", "Lookback", "Misfit",
    "Quantity", "Reason", "Replicas", "Revision", "RevisionSlot", "Service", "Setting", "Since", "Slot",
    "Source", "Target", "Text", "Time", "Unfinished",
]  # fmt: skip
