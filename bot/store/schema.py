"""Brings a database up to this release's schema."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text, update
from sqlmodel import col

from bot.store.errors import StoreError
from bot.store.tables import Queued

HEAD = "0007"


def upgrade(connection: Connection, alone: bool, to: str = HEAD) -> None:
    current = version(connection)
    if current and current > HEAD:
        raise StoreError(
            f"The database has schema {current}, and this Handrail knows only up to {HEAD}. "
            "Upgrade Handrail, or restore the backup from before the last upgrade."
        )
    if current != to:
        # Imported here because most starts have nothing to migrate.
        from alembic import command
        from alembic.config import Config

        config = Config(attributes={"connection": connection})
        config.set_main_option(
            "script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%")
        )
        try:
            command.upgrade(config, to)
        except (ValueError, LookupError) as error:  # its text is left out, since it may quote a stored value
            raise StoreError(
                f"I could not migrate the database from schema {current}: a stored row cannot be read "
                f"({type(error).__name__}). The database is as it was, so the earlier version still runs on "
                "it. Restore a backup that has no damaged row, and upgrade again."
            ) from error
    if alone:  # whoever held these leases is dead, so there is no need to wait them out
        for table in Queued.__subclasses__():
            connection.execute(update(table).where(col(table.due_at).is_not(None)).values(lease_until=None))


def version(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    found: str | None = connection.execute(text("SELECT version_num FROM alembic_version")).scalar()
    return found
