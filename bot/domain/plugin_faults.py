"""Keeps a plug-in's mistake inside the request or operation that it was working on."""

import asyncio
import logging
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from backends.contract import Refused

log = logging.getLogger(__name__)
T = TypeVar("T")


class PluginFault(Refused):
    """Its text is safe to post: the plug-in's own error, which may quote a secret, goes only to the log."""


@contextmanager
def contained(plugin: str, expected: Callable[[BaseException], bool] = lambda _: False) -> Iterator[None]:
    """Whatever else is raised becomes a PluginFault, `sys.exit()` included."""
    try:
        yield
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        if expected(error) or (isinstance(error, asyncio.CancelledError) and _being_cancelled()):
            raise
        reference = secrets.token_hex(4)
        log.exception("The plug-in %s failed, reference %s", plugin, reference)
        raise PluginFault(
            f"The plug-in {plugin} failed with {type(error).__name__}. "
            f"My log has the cause under reference {reference}."
        ) from error


def checked(result: object, kind: type[T]) -> T:
    if not isinstance(result, kind):
        raise TypeError(f"It gave {type(result).__name__} where {kind.__name__} is needed")
    return result


def _being_cancelled() -> bool:
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0
