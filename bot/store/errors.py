"""How the database's failures reach the rest of the bot."""


class StoreError(Exception):
    """The database cannot be used. The message names the cause."""
