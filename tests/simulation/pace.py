"""How long things take. Steps begin on a grid, so that a conversation has one timeline on every platform."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Pace:
    step: int  # seconds from one step to the next; a put-back that has waited must run within as many
    minute: int  # seconds that stand for one of the rules' minutes

    def span(self, minutes):
        """As a person would type it."""
        seconds = minutes * self.minute
        return f"{seconds}s" if seconds % 60 else f"{seconds // 60}m"


VIRTUAL = Pace(step=50, minute=60)
REAL = Pace(step=25, minute=6)
