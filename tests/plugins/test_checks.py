from bot.api import Cause, Check, Fix


def few_pods(facts):
    if facts.seen.live.desired < 5:
        more = Fix(label="Scale", action="scale", arguments={"replicas": 500})
        yield Cause(kind="capacity", summary=f"{facts.service} is too small for the sale.", fixes=(more,))


async def test_a_check_adds_a_cause_whose_fix_is_held_to_the_config(install, world):
    install("acme", checks={"sale": Check(name="capacity", find=few_pods)})
    await world.start(plugins=["acme"])
    answer = await world.ask("diagnose checkout")
    assert "too small for the sale" in answer.text and [b.label for b in answer.buttons] == ["Scale to 40"]


async def test_a_check_that_breaks_is_named_and_stops_no_other(install, world):
    def broken(facts):
        raise ValueError("expected by the test")

    install("acme", checks={"bad": Check(name="crashes", find=broken)})
    await world.start(plugins=["acme"])
    world.platform.deploy("checkout", revision="crash")
    await world.recorded("crash", "failed")
    answer = (await world.ask("diagnose checkout")).text
    assert "exited with code 1" in answer and "Not checked: crashes (acme): The plug-in acme failed" in answer
