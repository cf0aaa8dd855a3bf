import gc
import os

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["pytester", "tests.event_loop", "tests.lab.cluster", "tests.postgres", "tests.world"]

settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

# Nothing under test may find the machine's own cluster, cloud account or Slack.
for name in list(os.environ):
    if name.startswith(("SLACK_", "KUBERNETES_", "OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_")) or (
        name.startswith(("AWS_", "HANDRAIL_")) and not name.startswith(("AWS_CA_", "HANDRAIL_TEST_"))
    ):
        del os.environ[name]
os.environ.update(KUBECONFIG=os.devnull, AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true")


def pytest_configure(config):
    """A core for each worker: handing every SQL statement to a thread on another core is slow."""
    worker = getattr(config, "workerinput", None)
    # Not where tests start servers, which would inherit it.
    if worker and "not server" in config.option.markexpr and hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        if worker["workercount"] == len(cores):
            os.sched_setaffinity(0, {cores[int(worker["workerid"].removeprefix("gw")) % len(cores)]})


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks every imported module, and stalls the bot under test
    gc.set_threshold(20_000)


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("A skipped test fails CI: something that the tests need is missing.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
