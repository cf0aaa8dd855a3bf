"""The example plug-in, built and installed as its own package, with real processes on the real cluster."""

import shutil
import sys

from tests.cli.program import page_of, run, running
from tests.plugins.conftest import EXAMPLE


async def test_the_example_goes_from_a_command_to_a_verdict(cluster, tmp_path):
    await cluster.create("checkout", replicas=2)
    source, site = shutil.copytree(EXAMPLE, tmp_path / "source"), tmp_path / "site"
    install = ("-m", "uv", "pip", "install", "--python", sys.executable, "--target", site, source)
    assert (await run(tmp_path, *install, program=sys.executable)).code == 0
    shutil.rmtree(source)
    environ = {"KUBECONFIG": cluster.kubeconfig, "PYTHONPATH": str(site)}
    assert (await run(tmp_path, "init", "--namespace", cluster.namespace, **environ)).code == 0
    config = tmp_path / "handrail.yaml"
    written = config.read_text().replace("self_approval: [", "self_approval: [pause, unpause, ")
    config.write_text(f"{written}plugins: [handrail-pause]\n")
    doctor = await run(tmp_path, "doctor", **environ)
    assert doctor.code == 0 and "Plug-in handrail-pause: adds pause, unpause" in doctor.out, doctor.out

    async def images():
        return [pod["spec"]["containers"][0]["image"] for pod in await cluster.pods("checkout")]

    async with running(tmp_path, "sandbox", "--no-browser", **environ) as output, page_of(output) as page:
        await page.say("@Handrail pause checkout")
        card = await page.sees("Pause the rollout of checkout", '"approve"')
        assert "paused" not in (await cluster.get("deployment/checkout"))["spec"]
        await page.press(card, "approve")
        await page.sees("Pause of checkout in test succeeded")
        assert (await cluster.get("deployment/checkout"))["spec"]["paused"]

        await cluster.set_image("checkout", "crash")
        await page.say("@Handrail unpause checkout")
        card = await page.sees("Every pod will run crash", '"approve"')
        assert await images() == [cluster.image("v1")] * 2
        await page.press(card, "approve")
        await page.sees("Unpause of checkout in test failed", "exited with code 1")
    assert "paused" not in (await cluster.get("deployment/checkout"))["spec"]
