"""Names the results folder, lists the files of a folder, and notices when files change."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from lesionflow.errors import UserError

RESULTS = Path("results")


def walk(root: str) -> list[str]:
    """Every file below `root` that is not hidden, relative to it and in a fixed order."""
    if not os.path.isdir(root):
        raise UserError(
            f"The folder {root} does not exist. Correct `folder`; "
            f"it is relative to the working directory, {os.getcwd()}."
        )

    def unreadable(error: OSError) -> None:
        raise UserError(f"{error.filename} cannot be listed: {error.strerror}. Check its rights.")

    files: list[str] = []
    for folder, subfolders, names in os.walk(root, onerror=unreadable, followlinks=True):
        subfolders[:] = [name for name in subfolders if not name.startswith((".", "__MACOSX"))]
        prefix = "" if folder == root else os.path.relpath(folder, root) + "/"
        files += [prefix + name for name in names if not name.startswith(".")]
    return sorted(files)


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
