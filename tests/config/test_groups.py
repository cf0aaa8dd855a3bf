import pytest

from backends.kubernetes.discovery import Survey, Workload
from bot.app.registry import built_in
from bot.cli.init_draft import draft
from bot.cli.init_layout import arrange
from bot.config.loading import ConfigError, parse

BASE = """backends: {main: {kind: demo}}
environments: {production: {aliases: [prod]}, staging: {}}
services: {web: {aliases: [site]}, worker: {}}
"""


@pytest.mark.parametrize(
    ("more", "line", "said"),
    [
        ("groups:\n  orders:\n    services:\n    - web\n    - wroker", 8, "Did you mean"),
        ("groups:\n  orders: {services: [site]}", 5, "Write `web`"),
        ("groups:\n  orders: {services: [web, web]}", 5, "listed twice"),
        ("groups:\n  orders: {services: []}", 5, "orders"),
        ("groups:\n  Web: {services: [worker]}", 5, "already means the service web"),
        ("groups:\n  a: {services: [web]}\n  b: {services: [a]}", 6, "is not a service"),
        ("groups:\n  a: {services: [web], aliases: [prod]}", 5, "the environment production"),
        ("pipelines:\n  staging: {waves: [[production]]}", 5, "the environment staging"),
        ("pipelines:\n  web: {waves: [[production]]}", 5, "the service web"),
        ("pipelines:\n  all:\n    waves:\n    - [staging]\n    - [mars]", 8, "is not an environment"),
        ("pipelines:\n  all: {waves: [[staging], [staging]]}", 5, "listed twice"),
    ],
)
def test_a_bad_group_or_pipeline_is_an_error_with_its_line(more, line, said):
    with pytest.raises(ConfigError) as error:
        parse(BASE + more, built_in())
    assert f":{line}:" in str(error.value) and said in str(error.value)


def test_a_group_has_at_most_thirty_members():
    names = [f"s{number}" for number in range(31)]
    text = BASE.replace("worker: {}", ", ".join(f"{name}: {{}}" for name in names))
    with pytest.raises(ConfigError, match="the 30 that a card can hold"):
        parse(f"{text}groups: {{all: {{services: {names}}}}}", built_in())


def test_init_suggests_groups_from_labels_and_images():
    def workload(name, image, kind="Deployment", **more):
        return Workload(kind, "shop", name, "app", image=image, **more)

    found = [
        workload("orders-nightly", "reg.example/orders", "CronJob", replicas=None),
        workload("orders-web", "reg.example/orders"),
        workload("cart", "reg.example/cart", part_of="cart"),
        workload("basket", "reg.example/basket", part_of="cart"),
        workload("cache", "redis"),
        workload("queue", "redis"),
    ]
    text = draft({"main": Survey(None, "https://cluster", found)}, arrange(found), ["U0ALICE000"])
    groups = parse(text, built_in()).catalogue.groups
    assert groups == {"cart-all": ("basket", "cart"), "orders": ("orders-web", "orders-nightly")}
