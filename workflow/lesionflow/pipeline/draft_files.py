"""Finds where the files that a sheet names lie, for a draft config."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePosixPath

import pandas as pd

from lesionflow.images.annotations.formats import READERS
from lesionflow.images.listing import is_image, locate
from lesionflow.images.pictures import SUFFIXES
from lesionflow.sheets.paths import below_windows_folder, windows_folder

# A sheet may lie in a home folder, so the search is bounded.
DEPTH_BELOW, DEPTH_BESIDE, MOST_FILES, MOST_ROWS = 6, 2, 200_000, 2000
MASK_WORDS = ("mask", "seg", "roi", "label", "annot", "gt", "truth")


@dataclass(frozen=True)
class Found:
    pattern: str
    exists: pd.Series  # for each row


def _files(folder: Path, depth: int) -> Iterator[str]:
    for parent, folders, names in os.walk(folder, followlinks=True):
        is_deepest = len(Path(parent).relative_to(folder).parts) == depth
        folders[:] = [] if is_deepest else sorted(f for f in folders if f[0] not in "._")
        yield from (os.path.join(parent, name) for name in sorted(names) if name[0] != ".")


class Nearby:
    """The files in a sheet's folder and in the folders beside it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.below = list(islice(_files(folder, DEPTH_BELOW), MOST_FILES))
        beside = islice(_files(folder.parent, DEPTH_BESIDE), MOST_FILES)
        self.by_name: dict[str, list[str]] = defaultdict(list)
        for file in dict.fromkeys([*self.below, *beside]):
            name = os.path.basename(file)
            for key in {name, os.path.splitext(name)[0], name.partition(".")[0]}:
                self.by_name[key].append(file)

    def export(self) -> str | None:
        """The folder that holds all DICOM files below the sheet's."""
        others = (file for file in self.below if not file.lower().endswith(SUFFIXES))
        folders: set[str] = set()
        for file in others:
            if os.path.dirname(file) not in folders and is_image(file):
                folders.add(os.path.dirname(file))
        return os.path.commonpath(list(folders)) if folders else None

    def _patterns(
        self, row: dict[str, str], header: str, is_mask: bool
    ) -> Iterator[tuple[str, ...]]:
        """The ways to reach a file from a row's cell, each as fixed text and headers in turn."""
        typed = row[header].replace("\\", "/").removeprefix("./")
        if os.path.isfile(locate(str(self.folder), typed)):
            yield "", header, ""
        for file in self.by_name.get(PurePosixPath(typed).name, []):
            before, found, after = f"/{os.path.relpath(file, self.folder)}".rpartition(f"/{typed}")
            if found and (is_image(file) or (is_mask and file.lower().endswith(tuple(READERS)))):
                yield f"{before}/"[1:], header, after
                for other, value in row.items():  # a folder for each class or patient
                    start, named, end = f"{before}/".rpartition(f"/{value}/")
                    if named:
                        yield f"{start}/"[1:], other, f"/{end}", header, after

    def find(self, cells: pd.DataFrame, header: str, is_mask: bool = False) -> Found | None:
        """The pattern that leads most rows to a file."""
        old_folder = PurePosixPath(windows := windows_folder(cells[header])).name.lower()
        cells = cells.assign(**{header: below_windows_folder(cells[header])})
        rows = cells[cells[header] != ""].drop_duplicates(header)
        sample = rows[:: len(rows) // MOST_ROWS + 1].to_dict("records")
        counts = Counter(
            each for row in sample for each in set(self._patterns(row, header, is_mask))
        )

        def merit(pieces: tuple[str, ...]) -> tuple[object, ...]:
            fixed = "".join(pieces[::2]).lower()
            fits = any(word in fixed for word in MASK_WORDS) == is_mask
            is_same = f"/{fixed}".endswith(f"/{old_folder}/")
            return (
                ".." not in fixed,
                counts[pieces],
                is_same,
                fits,
                -len(pieces),
                -len(fixed),
                pieces,
            )

        if not counts:
            return None
        pieces = max(counts, key=merit)
        if windows and pieces[:2] == ("", header):
            pieces = ("./", *pieces[1:])
        paths = pd.Series("", cells.index, str)
        for position, piece in enumerate(pieces):
            paths += cells[piece] if position % 2 else piece
        pattern = "".join(f"{{{p}}}" if at % 2 else p for at, p in enumerate(pieces))
        exists = paths.map(lambda typed: os.path.isfile(locate(str(self.folder), typed)))
        return Found(header if pieces == ("", header, "") else pattern, exists)
