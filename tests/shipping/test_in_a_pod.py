"""`make ship` runs these: the real image, under the real chart."""

import json
import re
from collections import Counter
from urllib.parse import urlsplit

import pytest

from tests.lab.cluster import CommandFailed, eventually
from tests.language import vendors
from tests.shipping.installation import installation
from tests.world import merged

pytestmark = [pytest.mark.real_time, pytest.mark.timeout(900)]


@pytest.fixture
async def alone(tmp_path):
    async with installation(tmp_path) as made:
        yield made


@pytest.fixture(params=["sqlite", "postgresql"])
async def shipped(request, tmp_path, postgres):
    database = postgres.new_database() if request.param == "postgresql" else None
    async with installation(tmp_path, database) as made:
        yield made


async def generation(cluster, name="checkout"):
    return (await cluster.get(f"deployment/{name}"))["metadata"]["generation"]


async def assert_whole(shipped):
    assert "is whole" in await shipped.run("handrail", "audit", "verify", "--strict")
    assert "Traceback" not in await shipped.log()
    restarts = [
        each["restartCount"] for pod in await shipped.pods() for each in pod["status"]["containerStatuses"]
    ]
    assert not any(restarts)


async def test_a_rollback_from_message_to_verdict(shipped):
    cluster = shipped.cluster
    await cluster.create("checkout")
    await shipped.install()
    assert await shipped.run("id", "-u") == "10001\n"
    with pytest.raises(CommandFailed, match="Read-only file system"):
        await shipped.run("touch", "/opt/handrail/anything")
    assert [each for each in await shipped.doctor() if not each["ok"]] == []

    assert "succeeded after" in (await shipped.change("deploy checkout v2 to production")).text

    async def v2_is_stable():
        return re.search(r"v2 deployed by @alice\nStable", (await shipped.ask("history checkout")).text)

    # A success makes v2 only healthy. Until it has served for `stable_after`, a rollback prefers v1.
    await eventually(v2_is_stable, every=1)
    await cluster.set_image("checkout", "errors", wait=True)
    before = await generation(cluster)
    card = await shipped.card("checkout is throwing 500s, roll it back")  # only the embedded model reads this
    assert "errors → v2" in card.text
    assert "succeeded after" in (await shipped.approve(card)).text
    assert await cluster.image_of("checkout") == f"{cluster.image('v2')}@{await cluster.digest('v2')}"
    assert await generation(cluster) == before + 1
    await assert_whole(shipped)

    entries = await shipped.audit()
    await shipped.home.kubectl("delete", "pods", "--all")
    await shipped.running("current")
    assert (await shipped.audit())[: len(entries)] == entries
    assert "errors" in (await shipped.ask("history checkout")).text
    await assert_whole(shipped)


async def test_an_upgrade_in_the_middle_of_a_rollout_loses_nothing(shipped):
    cluster, slack = shipped.cluster, shipped.slack
    shipped.config(services={"search": {}}, verify={"timeout": "10m"})
    await cluster.create("checkout", env={"START_AFTER": 3600})
    await cluster.create("search")
    await shipped.install(released=True)
    assert "succeeded after" in (await shipped.change("deploy checkout v2 to production")).text
    waiting = await shipped.card("deploy search v3 to production")
    rolling = await shipped.card("deploy checkout slow to production")
    before = await generation(cluster)
    await slack.click("bob", rolling, "approve")

    async def warming():
        return [
            pod for pod in await cluster.pods("checkout") if ":slow" in pod["spec"]["containers"][0]["image"]
        ]

    [slow] = await eventually(warming)
    entries = await shipped.audit()
    await shipped.upgrade(wait=False)
    asked = [await slack.say("alice", "#ops", "@Handrail status search")]
    if shipped.database:  # with replicas there is no gap, so ask throughout

        async def replaced():
            asked.append(await slack.say("alice", "#ops", "@Handrail status search"))
            return all(
                pod["spec"]["containers"][0]["image"].endswith("current") for pod in await shipped.pods()
            )

        await eventually(replaced, 240, every=1)
    await shipped.running("current")
    assert not [each for each in slack.messages() if each.thread == rolling.thread and " after " in each.text]

    await cluster.kubectl("exec", slow["metadata"]["name"], "--", "killall", "sleep")  # its cache is warm
    assert "succeeded after" in (await shipped.verdict(rolling)).text
    assert await generation(cluster) == before + 1
    assert "succeeded after" in (await shipped.approve(waiting)).text
    assert await cluster.tag_of("search") == "v3"
    assert re.search(r"(?s)slow.*v2.*v1", (await shipped.ask("history checkout")).text)
    answers = Counter(each.thread for each in slack.messages() if "1 of 1" in each.text)
    assert {answers[each.ts] for each in asked} == {1}
    assert (
        sum("succeeded after" in each.text for each in slack.messages() if each.thread == rolling.thread) == 1
    )
    assert (await shipped.audit())[: len(entries)] == entries
    await assert_whole(shipped)


async def test_everything_in_the_image_works(alone):
    vendor = vendors.Vendor()
    await vendor.start()
    vendor.calls = [{"action": "status", "service": "checkout"}]
    alone.ports.append(urlsplit(vendor.url).port)
    alone.environ = vendors.ENVIRON | {"AWS_EC2_METADATA_DISABLED": "true", "AGENT": "agent-token-for-tests"}
    clients = {"agent": {"token_env": "AGENT", "environments": ["production"], "holders": []}}
    alone.settings["mcp"] = {"channel": "C0OPS00000", "clients": clients}
    alone.settings["defaults"]["charts"] = True
    await alone.cluster.create("checkout")
    await alone.install()
    try:
        for provider in vendors.MODELS:
            config = json.dumps(merged(alone.settings, {"models": {"default": vendor.model(provider)}}))
            script = 'echo "$0" >/tmp/other.yaml; handrail doctor --config /tmp/other.yaml'
            vendor.requests.clear()
            assert vendors.MODELS[provider] in await alone.run("sh", "-c", script, config)
            assert vendor.requests
    finally:
        await vendor.stop()

    async def chart_offered():
        status = await alone.ask("status checkout")
        return "chart" in status.action_ids and status

    await alone.slack.click("alice", await eventually(chart_offered, 90, every=5), "chart")
    await alone.slack.wait_for_file(".png", 60)
    assert "No changes since" in (await alone.ask("what changed since yesterday at noon?")).text
    assert '"ready":1' in await alone.run("python", "-c", MCP_STATUS)
    assert await alone.run("python", "-c", INSTALL_A_PLUGIN) == "installed\n"
    assert await alone.run("sh", "-ec", GIT_TOOLS) == "kind: ConfigMap\nkind: Deployment\n"
    await assert_whole(alone)


MCP_STATUS = """
import httpx, os
call = {"name": "status", "arguments": {"service": "checkout"}}
headers = {"Authorization": "Bearer " + os.environ["AGENT"], "Accept": "application/json, text/event-stream"}
body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
print(httpx.post("http://127.0.0.1:8080/mcp", json=body, headers=headers, timeout=60).text)
"""
INSTALL_A_PLUGIN = """
import os, zipfile
with zipfile.ZipFile("/tmp/ours-1-py3-none-any.whl", "w") as wheel:
    wheel.writestr("ours.py", "print('installed')")
    wheel.writestr("ours-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: ours\\nVersion: 1")
    wheel.writestr("ours-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
    wheel.writestr("ours-1.dist-info/RECORD", "")
os.system("pip install -q --no-index --target /tmp/more /tmp/ours-*.whl && python /tmp/more/ours.py")
"""
GIT_TOOLS = """
cd /tmp; git init -q origin; cd origin
kustomize create; kustomize edit add configmap settings --from-literal a=b; helm create chart >/dev/null
git add .; git -c user.name=a -c user.email=a@example.com commit -qm start
git clone -q file:///tmp/origin ../copy; cd ../copy
kustomize build | grep ^kind; helm template chart | grep '^kind: Dep'
ssh -V 2>/dev/null; git ls-remote http://127.0.0.1:8080/nothing 2>&1 | grep -q 'not found'
"""


async def only_line(shipped, words):
    async def said():
        try:
            log = await shipped.log()
        except CommandFailed:  # its container has not started yet
            return None
        return words in log and log

    log = await eventually(said, 180, every=1)
    [line] = [each for each in log.splitlines() if words in each]
    assert "Traceback" not in log
    return line


async def test_a_missing_token_is_one_line(alone):
    alone.environ = {"SLACK_BOT_TOKEN": ""}
    await alone.install(wait=False)
    assert "Set SLACK_BOT_TOKEN" in await only_line(alone, "SLACK_BOT_TOKEN")


async def test_a_missing_volume_is_one_line(alone):
    await alone.install()
    without = [{"op": "remove", "path": "/spec/template/spec/containers/0/volumeMounts/2"}]
    await alone.home.patch("handrail", without, "json")
    assert "mount a volume" in await only_line(alone, "/data")


async def test_a_missing_right_is_one_line_in_the_log_and_in_doctor(alone):
    alone.values["rbac"] = {"namespaces": []}
    del alone.settings["defaults"]["verify"]["error_rate"]  # services with no traffic would fail its check
    alone.settings["services"] = {name: {} for name in ("checkout", "search", "cart")}
    await alone.cluster.create("checkout")
    await alone.install()
    assert "handrail doctor" in await only_line(alone, alone.cluster.namespace)
    failed = [each for each in await alone.doctor() if not each["ok"]]
    assert len(failed) == 1, failed
    assert re.search(rf"{alone.cluster.namespace}.*rbac\.namespaces", str(failed))
