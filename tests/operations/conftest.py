import asyncio

import pytest

SETTINGS = {"NEW_CART": [True, False], "POOL": {"min": 1, "max": 50}}
APP = {"settings": SETTINGS, "resources": {"memory": {"min": "128Mi", "max": "4Gi"}, "cpu": {"max": 4}}}


@pytest.fixture
async def orders(world):
    """Web and worker share a ConfigMap, and are a group with the job invoices."""
    for name in ("web", "worker"):
        world.platform.seed(name, env={"NEW_CART": "true"})
    world.platform.add_config("web", "worker", name="orders", values={"POOL": "10", "MODE": "safe"})
    world.platform.schedule("invoices")
    await world.start(
        services={"web": APP, "worker": APP, "invoices": {}},
        groups={"orders": {"services": ["worker", "web"]}},
        verify={"hold": "200ms", "timeout": "5s", "stable_after": "1s"},
    )
    await asyncio.sleep(2)
    return world
