"""Tells which picture a file name means, when its folders and extension may differ."""

import re
from collections import defaultdict
from os.path import commonprefix
from pathlib import PurePosixPath

from lesionflow.images.pictures import SUFFIXES

VOLUMES = (".nii", ".nii.gz", ".nrrd")
# Only these are cut off, since a UID is full of dots too.
EXTENSIONS = "|".join(map(re.escape, [*SUFFIXES, *VOLUMES, ".dcm", ".dicom", ".json"]))


def _path(name: str) -> PurePosixPath:
    return PurePosixPath(name.strip().replace("\\", "/").casefold())


def stem(name: str) -> str:
    return re.sub(f"({EXTENSIONS})+$", "", _path(name).name)


def without_mask_word(name: str, mask_suffix: str) -> str:
    """`a_mask_2.png`, `a.seg.nrrd` and 3D Slicer's `a-label.nrrd` all belong to `a`."""
    words = rf"{re.escape(mask_suffix.casefold())}(?![a-z]{{2}}).*|[._-](seg|label)"
    return re.sub(f"({words})+$", "", stem(name))


def name_keys(name: str, known_as: str) -> list[tuple[str, str]]:
    """To look a file up by each of its folders, the nearest first, and lastly by none.

    An export may hold thousands of files of one name.
    """
    return [(known_as, folder) for folder in dict.fromkeys([*_path(name).parent.parts[::-1], ""])]


class Names:
    """Pictures by their UIDs and names. Where several share a name, the folders tell them apart."""

    def __init__(self) -> None:
        self.by_uid: dict[str, set[str]] = defaultdict(set)
        self.by_name: dict[tuple[str, str], dict[str, PurePosixPath]] = defaultdict(dict)
        self.folders: set[str] = set()

    def add(self, path: str, name: str, uid: str) -> None:
        if uid:
            self.by_uid[uid].add(path)
        for key in name_keys(name, stem(name)):
            self.by_name[key][path] = _path(name)
        self.folders.update(set(_path(name).parent.parts) - {"..", "/"})

    def find(self, name: str, known_as: str) -> list[str]:
        """A file in one patient's folder never means a picture in another's."""
        if known_as in self.by_uid:
            return sorted(self.by_uid[known_as])
        path = _path(name)
        named = [folder for folder in path.parent.parts if folder in self.folders]
        found = min((self.by_name.get((known_as, folder), {}) for folder in ["", *named]), key=len)
        found = {key: other for key, other in found.items() if _is_within(named, other)}
        beside = {key: other for key, other in found.items() if other.parent == path.parent}
        found = beside or found
        return [key for key, other in found.items() if other.name == path.name] or list(found)


def _is_within(folders: list[str], path: PurePosixPath) -> bool:
    remaining = iter(path.parent.parts)
    return all(folder in remaining for folder in folders)


def likeness(name: str, other: str) -> tuple[int, int, bool]:
    """How many of their last folders two paths share, how many in all, and their extension."""
    first, second = _path(name), _path(other)
    last = commonprefix([first.parent.parts[::-1], second.parent.parts[::-1]])  # noqa: RUF071
    return len(last), len({*first.parent.parts} & {*second.parent.parts}), first.name == second.name
