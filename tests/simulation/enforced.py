"""Which checks CI's sample enforces, and among which rules.

The goal is one row, with every check and every rule. Until then a row leaves out the rules under which its
checks are known to fail. Whoever mends such a fault widens a row in the same commit.
"""

from tests.simulation.rules import RULES

EVERY_RULE = set(RULES) - {"restart_group_with_job"}  # a CronJob in the group still stops that card
TIMED = {"change_timed", "change_group_timed", "set_shared_timed", "suspend_timed"}
GOING_BACK = {"rollback", "rollback_group", "undo", "undo_group", "rollback_since"}
OLD_BUTTONS = {"press_undo", "press_timer", "press_handover", "press_approve"}
TIME = {"wait", "wait_long", "restart_bot"}

# Each row has a name, its checks, its rules, and the number of seeds that CI plays.
# Every row enforces `answers` too.
ENFORCED = [
    ("everything", [], EVERY_RULE, 5),
    # A lasting write does not yet end a timer, and an old button still acts on what came after it.
    ("lasting changes", ["fields", "lists"], EVERY_RULE - TIMED - OLD_BUTTONS, 4),
    (
        "timers alone",
        ["fields", "lists"],
        TIME | {"suspend_timed", "silence", "lock", "deploy", "press_timer"},
        3,
    ),
    # Going back can still make a timed value last, or take back half of a change set.
    ("releases", ["states"], GOING_BACK | TIME | {"deploy", "deploy_group", "deploy_bad", "lock"}, 3),
    # The feed still has a row for each service and each kind of field, and none for one pod's restart.
    (
        "one field at a time",
        ["feed"],
        TIME | {"deploy", "change", "suspend_or_resume", "silence", "restart", "run", "kubectl", "undo"},
        3,
    ),
]
