"""`handrail serve` as a real process that a test can kill and freeze."""

import asyncio
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from tests.lab.cluster import eventually

ROOT = Path(__file__).parents[2]


def environment(more):
    """Nothing of the machine's own Slack, cluster, cloud account or proxy."""
    kept = {name: os.environ[name] for name in ("PATH", "LANG", "TMPDIR") if name in os.environ}
    return kept | {"PYTHONPATH": str(ROOT), "KUBECONFIG": os.devnull} | more


class Process:
    def __init__(self, folder, name, config, environ, module="bot.cli"):
        self.name, self._log, self.frozen = name, folder / f"{name}.log", False
        self._config = path = folder / f"{name}.yaml"
        self.configure(config)
        with self._log.open("w") as log:
            self._child = subprocess.Popen(
                [sys.executable, "-m", module, "serve", "--config", path],
                env=environment({"HOME": str(folder)} | environ),
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def configure(self, config):
        self._config.write_text(json.dumps(config))

    @property
    def output(self):
        return self._log.read_text()

    @property
    def alive(self):
        return self._child.poll() is None

    @property
    def ending(self):
        return f"{self.name} ended with {self._child.poll()}: {self.output[-500:]}"

    async def listening(self, timeout=60):
        def look():
            assert self.alive, self.output
            return re.search(r"Listening on (http://[\d.:]+)", self.output)

        self.url = (await eventually(look, timeout, every=0.1))[1]
        return self

    def kill(self):
        self._child.kill()
        self._child.wait()

    def freeze(self):
        self.frozen = True
        self._child.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.frozen = False
        self._child.send_signal(signal.SIGCONT)

    def terminate(self):
        self._child.terminate()

    async def exit_code(self, timeout=60):
        return await asyncio.to_thread(self._child.wait, timeout)
