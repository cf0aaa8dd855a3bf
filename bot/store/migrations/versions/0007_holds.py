"""A hold on deploys has an owner of its own, so that holding them does not take over the incident."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("incidents", sa.Column("held_by", sa.String()))
    op.execute("UPDATE incidents SET held_by = owner WHERE holds_deploys")
    op.drop_column("incidents", "holds_deploys")
