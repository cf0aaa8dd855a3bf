"""A simulated platform, for `handrail demo` and for tests. It touches nothing outside the process."""

from backends.demo.backend import DemoPlacement, DemoSettings
from backends.demo.platform import KIND, DemoPlatform
from backends.demo.workload import Behaviour, Write

__all__ = ["KIND", "Behaviour", "DemoPlacement", "DemoPlatform", "DemoSettings", "Write"]
