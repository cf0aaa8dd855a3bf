"""One ledger: change sets, overrides, and config that is kept once for all its readers and by reference."""

import hashlib
import json
import zlib
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"
PAGE = 20  # rows, each of which may hold a whole ConfigMap twice


def upgrade() -> None:
    for column in ("change_set", "life"):
        op.add_column("changes", sa.Column(column, sa.String()))
    op.add_column("workloads", sa.Column("autoscaler", sa.String()))
    op.add_column("workloads", sa.Column("addresses", sa.Text()))
    if op.get_bind().dialect.name == "postgresql":  # Render's generations are times, and need 64 bits
        op.alter_column("workloads", "generation", type_=sa.BigInteger())
    op.create_table(
        "overrides",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("operation", sa.String(), nullable=False, index=True),
        sa.Column("service", sa.String(), nullable=False, index=True),
        sa.Column("environment", sa.String(), nullable=False),
        sa.Column("address", sa.Text(), nullable=False),
        sa.Column("lapsed", sa.Boolean(), nullable=False),
    )
    op.create_table(
        "config_objects",
        sa.Column("id", sa.String(), primary_key=True),
        sa.Column("source", sa.Text(), nullable=False),
    )
    op.create_table(
        "config_readers",
        *(sa.Column(name, sa.String(), primary_key=True) for name in ("service", "environment", "name")),
        sa.Column("object", sa.String(), nullable=False, index=True),
        sa.Column("keys", sa.Text()),
    )
    op.create_table(
        "config_values",
        sa.Column("reference", sa.String(), primary_key=True),
        sa.Column("object", sa.String(), primary_key=True, index=True),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("used_at", sa.DateTime(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "renames",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("at", sa.DateTime(), nullable=False),
        *(sa.Column(name, sa.String(), nullable=False) for name in ("kind", "was", "name")),
    )
    _mark_our_writes()
    _lay_overrides()
    _move_config_states()
    _move_config_values()
    op.drop_table("config_states")
    op.create_index("ix_changes_service_at", "changes", ["service", "environment", "at"])


def _run(statement: str, **values: Any) -> Any:
    return op.get_bind().execute(sa.text(statement), values)


def _mark_our_writes() -> None:
    _run(
        "UPDATE changes SET (change_set, life) = (SELECT card, CASE WHEN origin LIKE :put_back THEN 'lift' "
        "WHEN plan LIKE :timed AND NOT EXISTS (SELECT 1 FROM audit WHERE audit.operation = operations.id "
        "AND event = 'kept') THEN 'timed' END FROM operations WHERE operations.id = changes.operation) "
        "WHERE operation IS NOT NULL",
        put_back="____________:revert%",
        timed='%"revert_after":"%',
    )


def _lay_overrides() -> None:
    """A timed change is in force while it runs, while its put-back is due, and while that is under way."""
    rows = _run(
        "SELECT id, service, environment, plan FROM operations WHERE state = 'started' OR id IN ("
        "SELECT operation FROM errands WHERE kind = 'revert' AND due_at IS NOT NULL "
        "UNION SELECT parent FROM operations WHERE state IN ('approved', 'started') AND origin LIKE :put_back"
        ") ORDER BY started_at, created_at",
        put_back="____________:revert%",
    )
    for name, service, environment, plan in rows.all():
        for address in _overridden(json.loads(plan)):
            _run(
                "INSERT INTO overrides (operation, service, environment, address, lapsed) "
                "VALUES (:name, :service, :environment, :address, FALSE)",
                name=name,
                service=service,
                environment=environment,
                address=address,
            )


def _overridden(plan: dict[str, Any]) -> list[str]:
    # Plans are read by today's class on purpose: that is what names their fields from now on.
    from bot.domain.plans import Plan

    if not plan.get("revert_after"):
        return []
    return [each.model_dump_json() for each in Plan.model_validate(plan).addresses]


def _move_config_states() -> None:
    """Each reader keeps a copy of its own, until the next reading tells which of them share an object."""
    for service, environment in _run("SELECT service, environment FROM config_states").all():
        names = {"service": service, "environment": environment}
        query = "SELECT sources FROM config_states WHERE service = :service AND environment = :environment"
        for source in json.loads(_run(query, **names).scalar()):
            name = f"{environment}|{service}|{source['name']}"
            owner = f"{environment}|{source['name']}"
            source["values"] = {key: _keep(owner, value) for key, value in source["values"].items()} | {
                key: f"!{mark}" for key, mark in source.pop("unkept", {}).items()
            }
            _run("INSERT INTO config_objects VALUES (:name, :source)", name=name, source=json.dumps(source))
            _run(
                "INSERT INTO config_readers VALUES (:service, :environment, :name, :object, :keys)",
                **names,
                name=source["name"],
                object=name,
                keys=None if source.get("keys") is None else json.dumps(source["keys"]),
            )


def _move_config_values() -> None:
    for number, environment, change in _changes_of_config():
        owner, known = f"{environment}|{change['after']}", {each["key"]: each for each in change["config"]}
        change["config"] = []
        for difference in change.pop("differences"):
            key = difference["field"].rpartition(" ")[2]
            edit = {"source": change["after"], "key": key}
            for side in ("before", "after"):
                unkept = difference[side] and f"!{side}"
                edit[side] = _keep(owner, known[key][side]) if key in known else unkept
            change["config"].append(edit)
        _run("UPDATE changes SET change = :change WHERE id = :id", change=json.dumps(change), id=number)


def _changes_of_config() -> Iterator[tuple[int, str, dict[str, Any]]]:
    numbers = (
        _run("SELECT id FROM changes WHERE change LIKE :config", config='%"kind":"config"%').scalars().all()
    )
    page = sa.text("SELECT id, environment, change FROM changes WHERE id IN :ids")
    for at in range(0, len(numbers), PAGE):
        some = page.bindparams(sa.bindparam("ids", numbers[at : at + PAGE], expanding=True))
        for number, environment, stored in op.get_bind().execute(some).all():
            if (change := json.loads(stored))["kind"] == "config":
                yield number, environment, change


def _keep(owner: str, value: str | None) -> Any:
    if value is None or len(value) <= 64:
        return None if value is None else f"={value}"
    reference, content = "#" + hashlib.sha256(value.encode()).hexdigest()[:32], zlib.compress(value.encode())
    statement = sa.text(
        "INSERT INTO config_values VALUES (:reference, :owner, :size, :now, :content) ON CONFLICT DO NOTHING"
    ).bindparams(sa.bindparam("now", datetime.now(UTC).replace(tzinfo=None), sa.DateTime()))
    op.get_bind().execute(
        statement, {"reference": reference, "owner": owner, "size": len(content), "content": content}
    )
    return reference
