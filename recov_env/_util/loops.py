"""Asking after the event loop."""

import asyncio


def running_loop() -> asyncio.AbstractEventLoop | None:
    """The one that the caller is in."""
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
