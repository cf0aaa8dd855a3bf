from tests.lab.cluster import eventually


async def test_readiness_follows_the_socket(world):
    await world.start()

    async def answers(status):
        return (await world.http.get("/readyz")).status_code == status

    await eventually(lambda: answers(200))
    await world.slack.go_down()
    await eventually(lambda: answers(503))
    assert (await world.http.get("/healthz")).status_code == 200
    await world.slack.come_back()
    await eventually(lambda: answers(200))


async def test_metrics_count_requests_verdicts_and_waits(world):
    await world.start()
    await world.change("restart checkout")
    await world.quiet()
    lines = (await world.http.get("/metrics")).text.split("\n")
    assert {
        'handrail_requests_total{action="restart",result="previewed"} 1.0',
        'handrail_verdicts_total{action="restart",verdict="succeeded"} 1.0',
        "handrail_approval_wait_seconds_count 1.0",
        "handrail_outbox_depth 0.0",
        "# TYPE handrail_model_cost_dollars_total counter",
    } <= set(lines)


async def test_slacks_route_exists_only_with_a_signing_secret(world):
    await world.start()
    assert (await world.http.post("/slack/events", json={})).status_code == 404


async def test_slacks_route_refuses_what_slack_did_not_sign(make_world):
    world = await (await make_world(http=True)).start()
    assert (
        await world.http.post("/slack/events", json={"type": "url_verification", "challenge": "x"})
    ).status_code == 401
    for body in (b"\xff", b"{", b"[]", b"payload=3"):
        answer = await world.http.post(
            "/slack/events", content=body, headers={"Content-Type": "application/json"}
        )
        assert answer.status_code in (400, 401)
    assert (await world.http.post("/slack/events", content=b" " * 1_000_001)).status_code == 413
