"""What an owner's first sync after a pause will change or delete, as far as the cluster tells. No I/O."""

from collections.abc import Mapping, Sequence

from backends.contract import Json, Prepared
from backends.kubernetes.autoscalers.hpa import HPA
from backends.kubernetes.objects import Ref, dig, name_of
from backends.kubernetes.observation import ServiceState
from backends.kubernetes.owners.argocd import out_of_sync
from backends.kubernetes.ownership import sync_owner_of
from backends.kubernetes.plans import Edit
from backends.kubernetes.templates import config_uses

MOST_NAMED = 8
MAY_DELETE_CLAIMS = (
    "If Git has fewer replicas, Kubernetes deletes the volume claims of the other pods, and their data."
)


def with_next_sync(
    resume: Prepared, state: ServiceState, edits: Sequence[Edit], items: Mapping[Ref, Json | None]
) -> Prepared:
    """`edits` resume the sync, and `items` are their objects. Another service's objects get a warning."""
    main, serving, hpa = state.main, state.serving, state.hpa
    owner = sync_owner_of(main.ref, main.workload)
    reads = [main.ref.beside("ConfigMap", name) for name in config_uses(main.template, "ConfigMap")]
    ours = {main.ref, serving.ref, *reads, main.ref.beside(HPA, name_of(hpa)) if hpa else None}
    differing = {ref: gone for item in items.values() for ref, gone in out_of_sync(item or {}).items()}
    prunes = any(isinstance(each.after, dict) and each.after.get("prune") for each in edits)
    pruned = [ref for ref, gone in differing.items() if gone and prunes]
    own = [ref for ref, gone in differing.items() if ref in ours and (prunes or not gone)]
    others = [ref for ref, gone in differing.items() if ref not in ours and not gone]

    deletes = [f"The sync deletes {_listed(pruned)}, which Git no longer has."] if pruned else []
    is_compared = any(dig(item, "status", "resources") for item in items.values())
    if (serving.ref in own or not is_compared) and serving.kind.claims_deleted(
        serving.workload, serving.replicas, 0
    ):
        deletes.append(MAY_DELETE_CLAIMS)
    loss = f"Argo CD finds that Git differs from what runs, so the sync changes {_listed(own)}."
    also = [f"The sync also changes {_listed(others)} to what Git has."] if others else []
    return resume.model_copy(
        update={
            "losses": (loss,) if own else (),
            "deletes": tuple(deletes),
            "warnings": (*resume.warnings, *also),
            "syncs_others": bool(owner and any(ref.kind in owner.api_versions for ref in items)),
        }
    )


def _listed(refs: Sequence[Ref]) -> str:
    return ", ".join(map(str, refs[:MOST_NAMED])) + (" and more" if refs[MOST_NAMED:] else "")
