"""Takes a fifth off the time of importing torch and the like."""

import gc
from pkgutil import resolve_name
from typing import Any


def import_for_good(name: str) -> Any:
    """Import `module` or `module:name`, and keep the garbage collector off all that it makes.

    The collector would go through it over and over, and thereby copy it into each fork.
    """
    gc.disable()
    try:
        return resolve_name(name)
    finally:
        gc.freeze()
        gc.enable()
