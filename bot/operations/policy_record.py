"""Puts a config's policy in the audit log, before anything is decided by it."""

import hashlib
import json

from backends.contract import Json
from bot.config.settings import ConfigFile
from bot.domain.people import SYSTEM
from bot.store import audit
from bot.store.audit import Entry
from bot.store.database import Transaction
from bot.store.tables import AuditEntry

POLICY_KEYS = (
    "readers", "requesters", "approvers", "approvals", "self_approval", "approval_expiry", "channels",
    "break_glass", "freezes", "read_only", "logs_in_shared_channels", "second_opinion", "replicas", "only_in",
)  # fmt: skip


def policy_of(file: ConfigFile) -> Json:
    """In the config's own layers, so that it stays small for many services."""

    def picked(layer: Json) -> Json:
        own = {key: layer[key] for key in POLICY_KEYS if key in layer}
        inner = {name: picked(each) for name, each in layer.get("environments", {}).items()}
        return own | ({"environments": inner} if any(inner.values()) else {})

    layers = file.model_dump(
        mode="json", exclude_unset=True, include={"defaults", "environments", "services"}
    )
    clients = file.mcp.clients if file.mcp else {}
    return {
        "defaults": picked(layers.get("defaults", {})),
        "environments": {name: picked(each) for name, each in layers["environments"].items()},
        "services": {name: picked(each) for name, each in layers["services"].items()},
        "agents": {name: list(client.environments) for name, client in clients.items()},
        "plugins": list(file.plugins),
    }


async def record_policy(
    tx: Transaction, file: ConfigFile, summary: str, sha256: str | None = None
) -> Entry | None:
    """None if that policy, and the file with that hash if one is given, is the last on record."""
    policy = policy_of(file)
    digest = hashlib.sha256(json.dumps(policy, sort_keys=True).encode()).hexdigest()
    row = await tx.first(AuditEntry, order="-seq", service=None, event="configured")
    last = json.loads(row.detail) if row else {}
    same = last.get("policy_sha256") == digest
    if same and sha256 in (None, last.get("sha256")):
        return None
    changed = "policy_sha256" in last and not same
    detail = {
        "sha256": sha256,
        "policy_sha256": digest,
        "policy": None if same else policy,
        "changed": changed or None,
    }
    return await audit.append(
        tx,
        "configured",
        SYSTEM,
        detail | {"summary": summary + (" Its policy has changed." if changed else "")},
    )
