"""Every operation is on a card. A card of one takes its operation's id, so that outbox keys survive."""

import base64
import json
import secrets
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"
QUEUED = "due_at, priority, lease, lease_until, failures, created_at"
COLUMNS = (
    f"{QUEUED}, id, origin, state, call, plan, requester, place, progress, reminded, expires_at, ended_at"
)
UNSTARTED = "('previewed', 'approved')"
OPEN = "('previewed', 'approved', 'started')"
NEXT_CARD = "kind IN ('preview-again', 'next')"


def upgrade() -> None:
    op.create_table(
        "cards",
        sa.Column("due_at", sa.DateTime(), index=True),
        sa.Column("priority", sa.Integer(), nullable=False),
        sa.Column("lease", sa.String()),
        sa.Column("lease_until", sa.DateTime()),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("id", sa.String(), primary_key=True),
        sa.Column("origin", sa.String(), nullable=False, unique=True),
        sa.Column("state", sa.String(), nullable=False, index=True),
        *(
            sa.Column(name, sa.Text(), nullable=False)
            for name in ("call", "plan", "requester", "place", "progress")
        ),
        sa.Column("reminded", sa.Boolean(), nullable=False),
        sa.Column("expires_at", sa.DateTime(), nullable=False),
        sa.Column("ended_at", sa.DateTime()),
    )
    _run(f"INSERT INTO cards ({COLUMNS}) SELECT {COLUMNS} FROM batches")
    op.drop_table("batches")
    op.drop_index("ix_operations_batch", "operations")
    op.alter_column("operations", "batch", new_column_name="card")
    _give_each_a_card()
    op.create_index("ix_operations_card", "operations", ["card"])
    _finish_cards_in_use()
    _add_carried_operations()
    # The card's worker now reminds, expires and hands out turns.
    _run(f"UPDATE operations SET due_at = NULL, lease = NULL, lease_until = NULL WHERE state IN {UNSTARTED}")
    _run(
        "UPDATE cards SET due_at = created_at, lease = NULL, lease_until = NULL "
        "WHERE state = 'started' AND due_at IS NULL"
    )
    _run(f"DELETE FROM errands WHERE {NEXT_CARD}")
    op.drop_column("operations", "remarks")
    op.drop_column("operations", "reminded")


def _run(statement: str, **values: Any) -> Any:
    return op.get_bind().execute(sa.text(statement), values)


def _give_each_a_card() -> None:
    """An operation that another's write moved has the origin `LEAD:with:…`, and joins its lead's card."""
    unasked = {"unasked": "____________:with:%"}
    _run(
        f"INSERT INTO cards ({COLUMNS}) SELECT CASE WHEN state IN {UNSTARTED} THEN due_at END, "
        "0, NULL, NULL, 0, created_at, id, origin, state, call, :opening || id || :notes || remarks || '}', "
        "requester, place, '{}', reminded, expires_at, ended_at FROM operations "
        "WHERE card IS NULL AND origin NOT LIKE :unasked",
        opening='{"waves":[["',
        notes='"]],"notes":',
        **unasked,
    )
    _run("UPDATE operations SET card = id WHERE card IS NULL AND origin NOT LIKE :unasked", **unasked)
    _run(
        "UPDATE operations SET card = coalesce((SELECT other.card FROM operations other "
        "WHERE other.id = substr(operations.origin, 1, 12)), substr(origin, 1, 12)) WHERE card IS NULL"
    )


def _finish_cards_in_use() -> None:
    """Only a card that is open, or that another is to follow, needs a title and an expiry of its own."""
    moments = (sa.column(name, sa.DateTime()) for name in ("due_at", "expires_at"))
    cards = sa.table("cards", *map(sa.column, ("id", "plan", "progress")), *moments)
    rows = op.get_bind().execute(
        sa.text(
            "SELECT cards.id, cards.plan AS own, operations.plan, service, environment, operations.state, "
            "approved_at, cards.created_at, cards.expires_at, cards.due_at, errands.kind "
            "FROM operations JOIN cards ON cards.id = operations.id "
            "LEFT JOIN errands ON errands.operation = operations.id AND errands.due_at IS NOT NULL "
            f"AND {NEXT_CARD} WHERE operations.state IN {OPEN} OR errands.kind IS NOT NULL"
        ).columns(**dict.fromkeys(("approved_at", "created_at", "expires_at", "due_at"), sa.DateTime()))
    )
    for row in rows.all():
        title = f"{json.loads(row.plan)['title']} in {row.environment}"
        values: dict[str, Any] = {
            "plan": json.dumps(json.loads(row.own) | {"title": title, "name": row.service})
        }
        if row.kind:
            again = {"preview_again": row.kind == "preview-again"}
            values |= {"progress": json.dumps(again), "due_at": row.created_at}
        elif row.state == "approved":  # it has as long to start as its preview had to be approved
            values["expires_at"] = max(row.approved_at, row.due_at or row.approved_at) + (
                row.expires_at - row.created_at
            )
        op.execute(cards.update().where(cards.c.id == row.id).values(values))


def _add_carried_operations() -> None:
    """The services that an open plan also moves used to get their operations only after the write."""
    for lead in _run(f"SELECT id, call, plan, progress FROM operations WHERE state IN {OPEN}").all():
        plan, receipts = json.loads(lead.plan), json.loads(lead.progress).get("receipts", ())
        for member in plan.get("members", ()) if len(receipts) < len(plan["prepared"]["steps"]) else ():
            names = {key: member[key] for key in ("service", "environment")}
            origin = f"{lead.id}:with:{names['service']}:{names['environment']}"
            if member.get("operation") or not member.get("certain", True):
                continue
            _run(
                "INSERT INTO operations (priority, failures, created_at, id, origin, parent, card, service, "
                "environment, state, call, plan, requester, place, remarks, reminded, progress, expires_at, "
                "approved_at) SELECT 0, 0, created_at, :id, :origin, coalesce(parent, id), card, :service, "
                ":environment, CASE WHEN state = 'previewed' THEN state ELSE 'approved' END, :call, :plan, "
                "requester, place, '[]', reminded, '{}', expires_at, approved_at FROM operations "
                "WHERE id = :lead AND NOT EXISTS (SELECT 1 FROM operations WHERE origin = :known)",
                **names,
                id=base64.b32encode(secrets.token_bytes(8)).decode().lower()[:12],
                origin=origin,
                known=origin,
                lead=lead.id,
                call=json.dumps({"action": json.loads(lead.call)["action"], "arguments": names}),
                plan=json.dumps(member["plan"] | {"lead": lead.id, "written_by": lead.id}),
            )
