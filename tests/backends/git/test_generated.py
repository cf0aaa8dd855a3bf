"""Over generated repositories, no commit changes anything that its plan did not name.

The judge shares no code with the product: it builds every root with the real programs, before and after.
HANDRAIL_TEST_SEEDS=N tries N seeds in place of the usual few.
"""

import os
import random
import re
from collections import Counter

import pytest
import yaml

from backends.contract import Deploy, Refused, Scale
from backends.testing import apply
from tests.backends.git.estate import CHART, said, text_of
from tests.backends.git.remote import run
from tests.backends.kubernetes.rig import config_map

SEEDS, GROUPS = int(os.environ.get("HANDRAIL_TEST_SEEDS", "32")), 2
NEIGHBOURS = ("cart", "mail", "shop-worker", "search")


class Generated:
    """One folder of a repository. `roots` are the commands that build it."""

    def __init__(self, seed, estate, images):
        self.random, self.estate, self.images = random.Random(seed), estate, images
        self.files, self.roots, self.git = {}, [], {}
        self.names = self.random.sample(NEIGHBOURS, self.random.randint(1, 4))
        self.names.insert(self.random.randint(0, len(self.names)), "shop")
        self.layout = self.random.choice(["manifests", "overlays", "overlays", "chart", "chart", "releases"])
        getattr(self, self.layout)()
        self.change = Scale(replicas=3) if self.maybe(0.25) else Deploy(revision="v2")
        if self.maybe(0.25):
            self.files[self.path] = self.files[self.path].replace("\n", "\r\n")

    def maybe(self, chance=0.5):
        return self.random.random() < chance

    def repository(self, name):
        return self.images[0] if name == "shop" else self.random.choice(self.images)

    def commented(self, text):
        def remark(line):
            return line + self.random.choice(["", "", "", "  # by CI", "\n# tag: v0", "\n  # - old"])

        return "\n".join(remark(line) if ": " in line else line for line in text.split("\n"))

    def workloads(self):
        objects = [self.estate.workload(name, f"{self.repository(name)}:v1") for name in self.names]
        for each in objects:
            pod = each["spec"]["template"]["spec"]
            if self.maybe(0.3):
                pod["initContainers"] = [{"name": "migrate", "image": pod["containers"][0]["image"]}]
        objects += [self.estate.cluster.service("shop"), config_map("shop", IMAGE="v1")]
        self.random.shuffle(objects)
        return self.commented(text_of(*objects))

    def manifests(self):
        self.path, text = "all.yaml", self.workloads()
        if self.maybe():
            text = "kind: Namespace\napiVersion: v1\nmetadata: {name: shop}\n---\n" + text
        self.files, self.roots = {self.path: text}, [("cat", self.path)]

    def overlays(self):
        entry = f"images:\n- name: {self.images[0]}\n  newTag: v1\n"
        self.files = {
            "base/all.yaml": self.workloads(),
            "base/kustomization.yaml": self.commented("resources:\n- all.yaml\n" + entry * self.maybe()),
        }
        for folder, namespace in (("prod", self.estate.cluster.namespace), ("eu", "eu"), ("dev", "dev")):
            if folder == "prod" or self.maybe():
                below = "../prod" if folder == "eu" and self.maybe() else "../base"
                text = f"namespace: {namespace}\nresources:\n- {below}\n" + entry * self.maybe(0.4)
                text += "namePrefix: dev-\n" * (folder == "dev" and self.maybe())
                text += "replicas:\n- {name: shop, count: 1}\n" * (folder == "prod" and self.maybe(0.3))
                self.files[f"{folder}/kustomization.yaml"] = self.commented(text)
                self.roots.append(("kustomize", "build", folder))
        self.path = self.random.choice(
            ["prod/kustomization.yaml"] * 2 + ["base/kustomization.yaml", "base/all.yaml"]
        )

    def chart(self):
        values, objects = "image:\n  tag: &tag v1\nreplicaCount: 1\n", []
        for number, name in enumerate(self.names):
            values += f"own{number}:\n  tag: {self.random.choice(['v1', '*tag'])}\n"
            tag = f"{{{{ .Values.{'image' if name == 'shop' or self.maybe() else f'own{number}'}.tag }}}}"
            item = self.estate.workload(
                name, f"{self.repository(name)}:{tag}", env={"V": tag} if self.maybe(0.2) else None
            )
            item["metadata"]["labels"] = {"version": "{{ .Values.image.tag }}" if self.maybe(0.25) else "any"}
            item["spec"]["replicas"] = "COUNT" if name == "shop" or self.maybe(0.2) else 1
            objects.append(item)
        objects.append(config_map("shop", V="{{ .Values.image.tag }}" if self.maybe(0.12) else "1"))
        self.path = "values.yaml"
        self.files = {
            "Chart.yaml": CHART,
            "values.yaml": self.commented(values),
            "templates/all.yaml": text_of(*objects).replace("COUNT", "{{ .Values.replicaCount }}"),
        }
        self.roots = [("helm", "template", "shop", ".")]
        if self.maybe(0.4):
            self.files["values-dev.yaml"] = self.random.choice(["other: 1\n", "image: {tag: v1}\n"])
            self.roots.append(("helm", "template", "shop", ".", "--values", "values-dev.yaml"))

    def releases(self):
        documents = ["kind: Namespace\napiVersion: v1\nmetadata:\n  name: shop\n"] * self.maybe()
        for name in self.names:
            image = self.random.choice(["    image:\n      tag: v1\n", '    image: {tag: "v1"}\n'])
            head = f"kind: HelmRelease\nmetadata:\n  name: {name}\n"
            documents.append(f"{head}spec:\n  values:\n{image}    replicaCount: 1\n")
        self.path, self.git = "releases.yaml", {"format": "helm"}
        self.files, self.roots = {self.path: self.commented("---\n".join(documents))}, [("cat", self.path)]

    async def rendered(self, folder, text):
        """Every value of every object, by root, kind and name."""
        for name, content in (self.files | {self.path: text}).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content.encode())
        found = {}
        for number, command in enumerate(self.roots):
            for item in filter(
                None, yaml.safe_load_all(await run(*command, cwd=folder, env={"HOME": str(folder)}))
            ):
                found[number, item["kind"], item["metadata"]["name"]] = dict(leaves(item))
        return found


def leaves(value, path=""):
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(inner, f"{path}.{key}")
    else:
        yield path, value


def check(made, plan, before, after, text, digest):
    assert before.keys() == after.keys()
    listed = Counter(
        tuple(each.name.replace(",", "").split()[:2]) for each in plan.also if not each.anonymous
    )
    own = 0
    for key, values in after.items():
        root, kind, name = key
        changed = {path: value for path, value in values.items() if before[key].get(path) != value}
        assert before[key].keys() <= values.keys()
        moves = any(path.endswith((".image", ".tag", "replicas", "replicaCount")) for path in changed)
        if moves and (root, name) == (0, "shop"):
            own += 1
            assert all(value == 3 or "v2" in value for value in changed.values())
        elif moves:
            listed[kind, name] -= 1
            assert listed[kind, name] >= 0, f"{key} moves and is not named"
        for path, value in changed.items():
            assert digest[7:20] not in str(value) or value == f"{made.images[0]}:v2@{digest}"
            if not path.endswith((".image", ".tag", "replicas", "replicaCount")):
                assert f"{kind} {name}" in said(plan) or "more." in said(plan), f"{key}{path} changes unsaid"
    assert own == 1 and not +listed

    old = made.files[made.path]
    assert re.findall("#.*", old) == re.findall("#.*", text)
    assert text.count("\r\n") in (0, text.count("\n")) and ("\r" in old) == ("\r" in text)


@pytest.mark.timeout(60 + SEEDS * 5)
@pytest.mark.parametrize("group", range(GROUPS))
async def test_no_commit_changes_what_its_plan_did_not_name(estate, tmp_path, group):
    cluster = estate.cluster
    await cluster.publish("v2", like="v3")
    other = (await cluster.publish("v1", like="v3")).removesuffix(":v1")
    cases = {
        seed: Generated(seed, estate, [estate.repository, other]) for seed in range(group, SEEDS, GROUPS)
    }
    await estate.start(
        {f"{seed}/{name}": text for seed, made in cases.items() for name, text in made.files.items()}
    )
    digest, tally = await cluster.digest("v2"), Counter()
    for seed, made in cases.items():
        path, folder = f"{seed}/{made.path}", tmp_path / f"judged-{seed}"
        binding = estate.bind(path, **made.git)
        try:
            plan = await binding.prepare(made.change)
        except Refused as refusal:
            assert re.search("would change more than was asked|would not give", str(refusal)), seed
            tally["refused"] += 1
            continue
        await apply(binding, plan)
        text = await estate.remote.read(path)
        assert (await estate.remote.git("show", "--name-only", "--format=", "main")).split() == [path]
        before = await made.rendered(folder, made.files[made.path])
        try:
            check(made, plan, before, await made.rendered(folder, text), text, digest)
        except AssertionError as error:
            error.add_note(f"Seed {seed}, {made.layout}:\n{plan.diff}\n{said(plan)}")
            raise
        tally["moved others" if any(not each.anonymous for each in plan.also) else "alone"] += 1
    print(dict(tally))
    assert tally["moved others"] >= 3 and tally["refused"] < len(cases) / 2
