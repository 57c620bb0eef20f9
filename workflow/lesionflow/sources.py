"""The user's sheets and folder listings, each read once, so that every reader sees the same."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path

from lesionflow.errors import UserError
from lesionflow.folders import walk

LARGEST_SHEET_BYTES = 200 * 2**20


def _read_sheet(name: str) -> bytes:
    path = Path(name)
    if not path.is_file():
        raise UserError(
            f"The file {path} does not exist. Correct its name; "
            f"it is relative to the working directory, {Path.cwd()}."
        )
    if path.stat().st_size > LARGEST_SHEET_BYTES:
        raise UserError(f"{path} is over the limit of 200 MB for a sheet. Remove unused columns.")
    return path.read_bytes()


def _list_folder(name: str) -> bytes:
    return json.dumps(walk(name)).encode()


class Sources:
    """Given `copies`, a snapshot's file for each name, it never opens the originals."""

    def __init__(self, copies: Mapping[str, str] | None = None) -> None:
        self.copies = copies
        self.contents: dict[str, bytes] = {}

    def sheet(self, name: str) -> bytes:
        return self._once(name, _read_sheet)

    def listing(self, folder: str) -> list[str]:
        return list(json.loads(self._once(folder, _list_folder)))

    def _once(self, name: str, read: Callable[[str], bytes]) -> bytes:
        if name not in self.contents:
            self.contents[name] = (
                read(name) if self.copies is None else Path(self.copies[name]).read_bytes()
            )
        return self.contents[name]
