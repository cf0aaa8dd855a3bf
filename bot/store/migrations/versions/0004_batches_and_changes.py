"""Several operations on one card, and the record of changes, which begins with the periods on record."""

import json
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"
PAGE = 500


def upgrade() -> None:
    op.add_column("operations", sa.Column("batch", sa.String()))
    op.create_index("ix_operations_batch", "operations", ["batch"])
    op.add_column("workloads", sa.Column("state", sa.String()))
    op.create_table(
        "batches",
        sa.Column("due_at", sa.DateTime(), index=True),
        sa.Column("priority", sa.Integer(), nullable=False),
        sa.Column("lease", sa.String()),
        sa.Column("lease_until", sa.DateTime()),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("id", sa.String(), primary_key=True),
        sa.Column("origin", sa.String(), nullable=False, unique=True),
        sa.Column("state", sa.String(), nullable=False),
        *(
            sa.Column(name, sa.Text(), nullable=False)
            for name in ("call", "plan", "requester", "place", "progress")
        ),
        sa.Column("reminded", sa.Boolean(), nullable=False),
        sa.Column("expires_at", sa.DateTime(), nullable=False),
        sa.Column("ended_at", sa.DateTime()),
    )
    op.create_table(
        "config_states",
        sa.Column("service", sa.String(), primary_key=True),
        sa.Column("environment", sa.String(), primary_key=True),
        sa.Column("sources", sa.Text(), nullable=False),
    )
    changes = op.create_table(
        "changes",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("service", sa.String(), nullable=False),
        sa.Column("environment", sa.String(), nullable=False),
        sa.Column("at", sa.DateTime(), nullable=False, index=True),
        sa.Column("operation", sa.String(), index=True),
        sa.Column("change", sa.Text(), nullable=False),
    )
    op.create_index("ix_changes_service", "changes", ["service", "environment", "id"])
    _copy_periods(changes)


def _copy_periods(changes: sa.Table) -> None:
    query = sa.text(
        "SELECT this.id, this.service, this.environment, earlier.stint, this.stint FROM stints this "
        "JOIN stints earlier ON earlier.id = (SELECT max(id) FROM stints other WHERE other.id < this.id "
        "AND other.service = this.service AND other.environment = this.environment) "
        f"WHERE this.id > :after ORDER BY this.id LIMIT {PAGE}"
    )
    after = 0
    while rows := op.get_bind().execute(query, {"after": after}).all():
        op.bulk_insert(
            changes, [_row(row[1], row[2], json.loads(row[3]), json.loads(row[4])) for row in rows]
        )
        after = rows[-1][0]


def _row(service: str, environment: str, left: dict[str, Any], period: dict[str, Any]) -> dict[str, Any]:
    names = {"service": service, "environment": environment, "operation": period.get("operation")}
    states = {"failed": "failing", "healthy": "healthy", "stable": "healthy"}
    change = names | {
        "at": period["began"],
        "kind": "edit" if period["kind"] == "edit" else "image",
        "before": left["version"]["revision"],
        "after": period["version"]["revision"],
        "differences": period.get("differences", []),
        "tool": period["version"].get("tool"),
        "user": period.get("user"),
        "revert": period.get("revert", False),
        "state_before": states.get(left.get("health", ""), "unknown"),
        "left": left,
        "entered": period["version"],
    }
    at = datetime.fromisoformat(period["began"]).astimezone(UTC).replace(tzinfo=None)
    return names | {"at": at, "change": json.dumps(change)}
