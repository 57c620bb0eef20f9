"""Names the results folder, lists the files of a folder, and notices when files change."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from lesionflow.errors import UserError

RESULTS = Path("results")
HIDDEN = (".", "__MACOSX")


def walk(root: str) -> list[str]:
    """Every file below `root` that is not hidden, relative to it and in a fixed order."""
    if os.path.isfile(root):
        raise UserError(
            f"{root} is a file, not a folder. If it is a zip or another archive, unpack it, "
            "and set `folder` to what comes out."
        )
    if not os.path.isdir(root):
        raise UserError(
            f"The folder {root} does not exist. Correct `folder`; "
            f"it is relative to the working directory, {os.getcwd()}."
        )
    return sorted(_files_below(root, "", set(), is_linked=False))


def files_at(places: Iterable[str]) -> dict[str, str]:
    """These files, and those below these folders: each one's path, and its name from there."""
    found: dict[str, str] = {}
    for place in map(os.path.normpath, places):
        if os.path.isdir(place):
            found |= {os.path.join(place, name): name for name in walk(place)}
        else:
            found[place] = os.path.basename(place)
    return found


def _files_below(folder: str, prefix: str, seen: set[str], is_linked: bool) -> Iterator[str]:
    """Links are followed, but never upwards, nor from a linked folder to one already `seen`."""
    here = os.path.realpath(folder)
    seen.add(here)
    try:
        names = sorted(name for name in os.listdir(folder) if not name.startswith(HIDDEN))
    except OSError as error:
        raise UserError(f"{folder} cannot be listed: {error.strerror}. Check its rights.") from None
    for name in names:
        path = os.path.join(folder, name)
        if not os.path.isdir(path):
            yield prefix + name
        elif not os.path.islink(path):
            yield from _files_below(path, f"{prefix}{name}/", seen, is_linked)
        else:
            target = os.path.realpath(path)
            if not Path(here).is_relative_to(target) and not (is_linked and target in seen):
                yield from _files_below(path, f"{prefix}{name}/", seen, is_linked=True)


def fingerprint(paths: Iterable[str]) -> str:
    """Changes when any file does. The ctime gives away a replacement that kept its date."""
    combined = hashlib.sha256()
    for path in paths:
        try:
            status = os.stat(path)
            state = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        except (OSError, ValueError):
            state = "absent"
        combined.update(os.fsencode(f"{path} {state}\n"))
    return combined.hexdigest()[:16]
