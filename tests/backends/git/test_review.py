"""A commit is judged by what the real kustomize and helm render, and by the real API server."""

import asyncio
import shutil
from pathlib import Path

import pytest

from backends.contract import Deploy, Refused, Restore, Scale, Stale
from backends.git import programs
from backends.testing import apply
from tests.backends.git.estate import CHART, named, said, text_of
from tests.backends.kubernetes.rig import config_map

V2 = Deploy(revision="v2")
KUSTOMIZATION, VALUES = "kustomization.yaml", "values.yaml"
TAG = "{{ .Values.image.tag }}"
PASSWORD = "correct-horse-battery"


def chart(*objects, values="image:\n  tag: v1\n"):
    return {"Chart.yaml": CHART, "templates/all.yaml": text_of(*objects), VALUES: values}


def release(name, values="    image:\n      tag: v1\n", **metadata):
    head = text_of(
        {
            "apiVersion": "helm.toolkit.fluxcd.io/v2",
            "kind": "HelmRelease",
            "metadata": {"name": name, **metadata},
        }
    )
    return f"{head}spec:\n  values:\n    password: {PASSWORD}\n{values}"


async def test_a_release_is_picked_by_its_name_and_the_diff_shows_whose_line_it_is(estate):
    namespace = "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: checkout\n"
    documents = [
        namespace,
        release("search"),
        release("checkout", namespace="elsewhere"),
        release("checkout"),
    ]
    await estate.start({"releases.yaml": "---\n".join(documents)})
    git = {"values": {"tag": "spec.values.image.tag"}}
    with pytest.raises(Refused, match=r"Which document.*HelmRelease search, .*Set `git.name`"):
        await estate.bind("releases.yaml", **git).prepare(V2)

    plan, text = await estate.commit("releases.yaml", V2, name="checkout", **git)
    assert text == "---\n".join([*documents[:3], documents[3].replace("tag: v1", "tag: v2")])
    assert plan.diff.splitlines()[3:] == [
        " kind: HelmRelease",
        " metadata:",
        "   name: checkout",
        " spec:",
        "   values:",
        "     image:",
        "-      tag: v1",
        "+      tag: v2",
    ]
    assert "since the chart is not in this repository" in said(plan)


async def test_a_release_whose_chart_is_in_the_repository_is_rendered(estate):
    source = "  chart: {spec: {chart: ./chart, sourceRef: {kind: GitRepository, name: ops}}}\n"
    files = {
        f"chart/{k}": v for k, v in chart(estate.workload("shop", TAG), estate.workload("jobs", TAG)).items()
    }
    await estate.start(files | {"shop.yaml": release("shop") + source})
    plan, text = await estate.commit("shop.yaml", V2, format="helm")
    assert named(plan) == ["Deployment jobs"] and "Not checked" not in said(plan)
    assert f"tag: v2@{await estate.cluster.digest('v2')}" in text


async def test_a_shared_tag_takes_no_digest_and_names_all_that_move(estate):
    cluster = estate.cluster
    other = (await cluster.publish("v1", like="v3")).removesuffix("v1")
    await estate.start(chart(estate.workload("shop", TAG), estate.workload("mail", other + TAG)))
    with pytest.raises(Refused, match=f"the registry has no {other}v2"):
        await estate.bind(VALUES).prepare(V2)

    await cluster.publish("v2", like="v1")
    plan, text = await estate.commit(VALUES, V2)
    assert (text, named(plan)) == ("image:\n  tag: v2\n", ["Deployment mail"])
    assert f"{other[:-1]} would get the digest" in said(plan) and "I check that it still resolves" in said(
        plan
    )


@pytest.mark.parametrize(
    "label", [TAG, '{{ .Values.image.tag | replace ":" "-" | replace "@" "-" | trunc 63 }}']
)
async def test_no_label_inherits_the_digest(estate, label):
    await estate.start(chart(estate.workload("shop", TAG, {"labels": {"version": label}})))
    plan, text = await estate.commit(VALUES, V2)
    assert text == "image:\n  tag: v2\n" and "these follow the tag too: label version" in said(plan)


async def test_a_tag_that_moves_after_the_preview_is_not_committed(estate):
    cluster = estate.cluster
    image = await cluster.publish("v1", like="v1")
    await cluster.publish("v2", like="v2")
    await estate.start({"shop.yaml": text_of(estate.workload("shop", image))}, estate.workload("shop", image))
    shop = estate.bind("shop.yaml", pin_digest=False)
    plan = await shop.prepare(V2)
    await cluster.publish("v2", like="crash")
    with pytest.raises(Stale, match="has moved to sha256:"):
        await apply(shop, plan)
    assert await estate.remote.subjects() == ["By a colleague"]


async def test_a_tag_beside_another_releases_digest_is_not_what_runs(estate):
    await estate.start({"README.md": ""}, estate.workload("shop", f"v3@{await estate.cluster.digest('v2')}"))
    version = (await estate.bind(KUSTOMIZATION).observer.observe()).live.version
    assert (version.revision, version.misnamed) == ("v2", "v3")


async def test_a_rollback_has_the_warnings_of_a_direct_one_and_names_image_automation(estate):
    settings = {"envFrom": [{"configMapRef": {"name": "settings"}}]}
    shop = estate.workload("shop", container=settings)
    marked = estate.kustomization("shop.yaml", tag='v2 # {"$imagepolicy": "flux-system:app:tag"}')
    await estate.start(
        {"shop.yaml": text_of(shop), KUSTOMIZATION: marked}, shop, config_map("settings", A="1")
    )
    old = (await estate.bind(KUSTOMIZATION).observer.observe()).live.version
    await asyncio.sleep(1.1)  # the server's times are whole seconds
    await estate.cluster.apply(config_map("settings", A="2"))
    await estate.cluster.set_image("shop", "v2")

    target = estate.target(KUSTOMIZATION)
    direct = estate.backend.bind(
        type(target)("shop", "production", target.placement.model_copy(update={"git": None}))
    )
    [warning] = (await direct.prepare(Restore(version=old))).warnings
    plan, text = await estate.commit(KUSTOMIZATION, Restore(version=old))
    assert "ConfigMap settings changed" in warning and warning in plan.warnings
    assert "Flux image automation (ImagePolicy app in flux-system) will undo this." in said(plan)
    assert text == marked.replace("v2", "v1")


async def test_what_else_would_change_is_refused_and_no_secret_is_shown(estate):
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "keys"},
        "stringData": {"dsn": f"{PASSWORD}/{TAG}"},
    }
    count = {"spec": {"replicas": "COUNT"}}
    files = chart(
        estate.workload("shop", TAG, **count),
        estate.workload("jobs", **count),
        secret,
        config_map("app", VERSION=TAG),
        values="image: {tag: v1}\nreplicaCount: 1\n",
    )
    files["templates/all.yaml"] = files["templates/all.yaml"].replace("COUNT", "{{ .Values.replicaCount }}")
    await estate.start(files)
    with pytest.raises(
        Refused, match=r"(?s)Secret keys: stringData.dsn.*ConfigMap app: data.VERSION"
    ) as refusal:
        await estate.bind(VALUES).prepare(V2)
    assert PASSWORD not in str(refusal.value)
    with pytest.raises(Refused, match="Deployment jobs would go from 1 to 3 replicas"):
        await estate.bind(VALUES).prepare(Scale(replicas=3))


async def test_random_values_are_not_blamed_on_the_commit(estate):
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "keys"},
        "stringData": {"key": "{{ randAlpha 20 }}"},
    }
    await estate.start(chart(estate.workload("shop", TAG), secret))
    assert (await estate.bind(VALUES).prepare(V2)).steps


async def test_other_overlays_are_named_and_a_later_one_makes_the_plan_stale(estate):
    def overlay(namespace, more=""):
        return f"namespace: {namespace}\nresources: [../base]\n{more}"

    pinned = f"images: [{{name: {estate.repository}, newTag: v3}}]\n"
    await estate.start(
        {
            "base/shop.yaml": text_of(estate.workload("shop")),
            "base/kustomization.yaml": "resources: [shop.yaml]\n",
            "prod/kustomization.yaml": overlay(estate.cluster.namespace),
            "staging/kustomization.yaml": overlay("staging"),
            "dev/kustomization.yaml": overlay("dev", pinned),
        }
    )
    shop = estate.bind("base/shop.yaml")
    plan = await shop.prepare(V2)
    assert [each.name for each in plan.also] == ["Deployment shop in staging, from staging"]
    await estate.remote.commit({"dev/kustomization.yaml": overlay("dev")})
    with pytest.raises(Stale, match="what this would move"):
        await apply(shop, plan)

    with pytest.raises(
        Refused, match=f"staging gives no Deployment shop for namespace {estate.cluster.namespace}"
    ):
        await estate.bind("staging/kustomization.yaml").prepare(V2)
    await estate.remote.commit({"prod/kustomization.yaml": overlay(estate.cluster.namespace, pinned)})
    with pytest.raises(Refused, match=r"would not give Deployment shop v2.*overrides it"):
        await shop.prepare(V2)


async def test_what_the_api_server_would_refuse_is_refused(estate):
    broken = estate.workload("shop", container={"ports": [{"containerPort": 99999}]})
    await estate.start({"shop.yaml": text_of(broken)})
    with pytest.raises(Refused, match=r"API server would refuse Deployment shop.*99999"):
        await estate.bind("shop.yaml").prepare(V2)


async def test_a_path_that_does_not_build_gives_the_cause_without_its_secrets(estate):
    shop = text_of(estate.workload("shop"))
    literal = f"secretGenerator:\n- name: keys\n  literals:\n  - {PASSWORD}\n"
    await estate.start(
        {
            "a/kustomization.yaml": estate.kustomization("gone.yaml"),
            "b/kustomization.yaml": estate.kustomization("shop.yaml") + literal,
            "b/shop.yaml": shop,
            **{f"c/{k}": v for k, v in (chart() | {"templates/all.yaml": "{{ if }}"}).items()},
        }
    )
    for path, cause in (
        ("a/" + KUSTOMIZATION, "gone.yaml"),
        ("b/" + KUSTOMIZATION, "literal"),
        ("c/" + VALUES, "all.yaml:1"),
    ):
        with pytest.raises(Refused, match=rf"does not build: .*{cause}.*Fix that in Git") as refusal:
            await estate.bind(path).prepare(V2)
        assert PASSWORD not in str(refusal.value) and "handrail-build" not in str(refusal.value)


async def test_a_build_reaches_no_server_plug_in_or_other_file(estate, tmp_path):
    asked, ran = [], tmp_path / "ran"
    server = await asyncio.start_server(lambda _, writer: (asked.append(1), writer.close()), "127.0.0.1", 0)
    url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/more.yaml"
    (outside := tmp_path / "outside.yaml").write_text(text_of(estate.workload("outsider")))
    function = {"config.kubernetes.io/function": f"exec: {{path: /usr/bin/touch, args: [{ran}]}}"}
    plug_in = text_of(
        {"apiVersion": "example/v1", "kind": "Own", "metadata": {"name": "own", "annotations": function}}
    )
    causes = {"remote": "another server", "link": "outside the repository", "plug-in": "needs a plug-in"}
    await estate.start(
        {
            **{f"{name}/shop.yaml": text_of(estate.workload("shop")) for name in causes},
            "remote/kustomization.yaml": estate.kustomization("shop.yaml", url),
            "link/kustomization.yaml": estate.kustomization("shop.yaml", "more.yaml"),
            "link/more.yaml": outside,
            "plug-in/kustomization.yaml": estate.kustomization("shop.yaml") + "generators: [own.yaml]\n",
            "plug-in/own.yaml": plug_in,
        }
    )
    async with server:
        for name, cause in causes.items():
            plan = await estate.bind(f"{name}/{KUSTOMIZATION}").prepare(V2)
            assert (
                cause in plan.warnings[0] and plan.warnings[0].startswith("Not checked") and not named(plan)
            )
    assert not asked and not ran.exists()


async def test_links_and_local_charts_inside_the_repository_are_followed(estate):
    needs = "dependencies: [{name: common, version: 1.0.0, repository: 'file://../common'}]\n"
    await estate.start(
        {
            "shop/Chart.yaml": CHART + needs,
            "shop/values.yaml": "image: {tag: v1}\n",
            "shop/templates": Path("../shared"),
            "shared/shop.yaml": text_of(estate.workload("shop", '{{ include "tag" . }}')),
            "common/Chart.yaml": CHART.replace("shop", "common") + "type: library\n",
            "common/templates/_tag.tpl": f'{{{{ define "tag" }}}}{TAG}{{{{ end }}}}',
        }
    )
    plan, text = await estate.commit("shop/values.yaml", V2)
    assert "v2@sha256:" in text and not plan.warnings


@pytest.mark.parametrize(
    ("template", "limit", "words"),
    [
        (
            "{{ range until 100000 }}{{ range until 100000 }}{{ end }}{{ end }}",
            ("SECONDS", 1),
            "more than 1 s",
        ),
        ('kind: Big\n# {{ repeat 3000000 "x" }}', ("MOST_OUTPUT", 1_000_000), "more than 1 MB"),
        ('{{ repeat 5000000000 "x" | len }}', ("SECONDS", 60), "more than 1 GB"),
        (
            '{{ $all := list }}{{ range until 40 }}{{ $all = append $all (repeat 50000000 "x") }}{{ end }}',
            ("SECONDS", 60),
            "more than 1 GB",
        ),
    ],
)
async def test_a_build_past_its_limits_is_refused(estate, monkeypatch, template, limit, words):
    monkeypatch.setattr(programs, *limit)
    await estate.start(chart(estate.workload("shop", TAG)) | {"templates/big.yaml": template})
    with pytest.raises(Refused, match=words):
        await estate.bind(VALUES).prepare(V2)


async def test_without_the_programs_the_card_and_doctor_say_what_was_not_checked(estate):
    shop, jobs = estate.workload("shop"), estate.workload("jobs")
    files = {"all.yaml": text_of(shop, jobs), KUSTOMIZATION: estate.kustomization("all.yaml")}
    await estate.start(files, shop, jobs, environ={"PATH": str(only_git(estate.folder))})
    plan, text = await estate.commit(KUSTOMIZATION, V2)
    assert "since kustomize is not installed" in plan.warnings[0] and text.endswith("newTag: v2\n")
    assert [(each.name.split()[1], each.certain) for each in plan.also if not each.anonymous] == [
        ("jobs", False)
    ]
    [wrong] = [each for each in await estate.backend.check([estate.target(KUSTOMIZATION)]) if not each.ok]
    assert (wrong.subject, wrong.fix) == (
        "The program kustomize",
        "Put kustomize on Handrail's PATH. The image has it.",
    )


def only_git(folder):
    (folder / "bin").mkdir()
    (folder / "bin/git").symlink_to(shutil.which("git"))
    return folder / "bin"
