"""Why a follow-up waits, and a row for the readiness probe to write. Plans are in format 2 from here on."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("errands", sa.Column("waiting", sa.Text()))
    op.create_table(
        "probes",
        sa.Column("id", sa.Integer(), nullable=False, autoincrement=False),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.execute("INSERT INTO probes (id, at) VALUES (1, CURRENT_TIMESTAMP)")
