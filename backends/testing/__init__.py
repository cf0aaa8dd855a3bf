"""The contract tests, for any backend. Needs `handrail[testing]`; the bot itself never imports this.

Write a `World` for the platform, and in a test module:

    class TestAcme(BackendContract):
        world_class = AcmeWorld
"""

import pytest

# Before they are imported, or a failed assertion would not show its values.
pytest.register_assert_rewrite("backends.testing.driver", "backends.testing.suite")

from backends.testing.driver import Journal, apply, carry_out, follow  # noqa: E402
from backends.testing.suite import BackendContract  # noqa: E402
from backends.testing.world import World  # noqa: E402

__all__ = ["BackendContract", "Journal", "World", "apply", "carry_out", "follow"]
