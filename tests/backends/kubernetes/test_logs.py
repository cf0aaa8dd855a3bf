from datetime import timedelta
from unittest.mock import Mock

import pytest

from backends.kubernetes import logs
from backends.kubernetes.logs import _parse, _Raw
from backends.kubernetes.settings import Placement
from tests.backends.kubernetes.rig import NO_NODE
from tests.backends.kubernetes.test_diagnosis import NOW, pod
from tests.lab.cluster import eventually

HOUR = timedelta(hours=1)


async def test_logs_are_the_newest_whole_lines_and_include_the_crashed_run(cluster, rig):
    chatty = {"command": ["sh", "-c", "seq 5000 | sed 's,^,line ,'; exec sleep 999"]}
    await cluster.apply(
        cluster.manifest("chatty", container=chatty),
        cluster.manifest("flaky", "flaky"),
        cluster.manifest("crash", "crash"),
        cluster.manifest("waiting", pod=NO_NODE),
    )

    async def read(name, limit=10_000):
        return await rig.service(name).binding.logs.read(HOUR, limit)

    async def whole():
        streams = (await read("chatty", 100_000)).streams
        return streams and len(streams[0].lines) == 5000 and not streams[0].cut

    await eventually(whole)
    (stream,) = (await read("chatty", 1005)).streams
    assert (list(stream.lines), stream.cut) == ([f"line {n}" for n in range(4901, 5001)], True)
    assert (list(stream.times), {len(time) for time in stream.times}) == (sorted(stream.times), {30})

    async def runs_again():
        """Its first run can count as ready for a moment, before it exits."""
        statuses = [
            e for pod in await cluster.pods("flaky") for e in pod["status"].get("containerStatuses", ())
        ]
        return any(each["restartCount"] and each["ready"] for each in statuses)

    await eventually(runs_again)
    before, now = (await read("flaky")).streams
    assert (before.previous, now.previous, list(now.lines)) == (True, False, ["demo flaky starting"])
    assert "FATAL: the database is still starting" in before.lines

    await rig.service("crash").troubled()
    (stream,) = (await read("crash")).streams
    assert (stream.previous, "FATAL: DATABASE_URL is not set" in stream.lines) == (True, True)
    assert "has not started" in (await read("waiting")).notes[0]


def test_a_cut_line_is_dropped_and_times_become_utc():
    raw = b"f a secret\n2026-01-01T09:00:00.5+09:00 caf\xc3\xa9 \xff\r\n2026-01-01T00:00:01.000000000Z \n"
    assert _parse(_Raw(raw, cut=True)) == (
        ["café \ufffd", ""],
        ["2026-01-01T00:00:00.500000000Z", "2026-01-01T00:00:01.000000000Z"],
    )


@pytest.mark.parametrize("crashed_at", ["00:00:10", "00:00:00"], ids=["after 10 s", "at once"])
async def test_the_tail_is_the_crashed_runs_even_if_the_kubelet_has_moved_on(monkeypatch, crashed_at):
    def printed(*lines):
        return "".join(f"2026-01-01T{at}.500000000Z {line}\n" for at, line in lines).encode()

    async def fetch(api, run, params, keep):
        crashed = printed(("00:00:00", "starting"), (crashed_at, "FATAL"))
        return logs._Raw(crashed if run.previous else printed((crashed_at, "starting")), False)

    monkeypatch.setattr(logs, "_fetch", fetch)
    dead = pod({"terminated": {"exitCode": 1, "finishedAt": f"2026-01-01T{crashed_at}Z"}})
    site = Mock(placement=Placement(container="app"))
    assert (await logs.log_tail(None, site, dead, NOW)).log_tail == "starting\nFATAL"
