"""Plans are written in format 2. No table changes: the number makes an older release refuse to start."""

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    pass
