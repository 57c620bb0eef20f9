"""What an image's files say and hold when they are indexed, and whether they still do."""

from collections.abc import Callable, Iterable
from functools import lru_cache

import pandas as pd

from lesionflow.errors import refuse
from lesionflow.files import Json, file_hash
from lesionflow.folders import fingerprint
from lesionflow.images.parallel import map_images
from lesionflow.images.pictures import BadImage, bad_picture, read_header

Files = list[str]  # an image, and then its masks
Probe = Callable[[list[Files]], Iterable[Json]]
HASHES = ("content_hash", "mask_hash")


def files_of(images: pd.DataFrame) -> list[Files]:
    return [[path, *masks] for path, masks in zip(images["path"], images["masks"], strict=True)]


def inspect_header(files: Files) -> Json:
    try:
        return read_header(files[0]) if files[0] else {}
    except BadImage as error:
        return bad_picture(files[0], error)


def _hash(path: str) -> str:
    try:
        return file_hash(path)
    except (OSError, ValueError):  # whoever needs the file says what is wrong with it
        return ""


@lru_cache(maxsize=4)  # one file may hold the outlines of a whole hospital
def _mask_hash(path: str, state: str) -> str:
    return _hash(path)


def _mask_hashes(masks: list[str]) -> str:
    return " ".join(_mask_hash(path, fingerprint([path])) for path in masks)


def _states(files: Files) -> str:
    return " ".join(fingerprint([path]) for path in files)


def with_masks(images: pd.DataFrame, masks: list[list[str]]) -> pd.DataFrame:
    """The rows with these masks. Where they are new, they are inspected as the images were."""
    states, hashes = list(images["file_state"]), list(images["mask_hash"])
    for at, (old, new) in enumerate(zip(images["masks"], masks, strict=True)):
        if states[at] and list(old) != new:
            states[at] = f"{states[at].split()[0]} {_states(new)}".strip()
            hashes[at] = _mask_hashes(new)
    return images.assign(masks=masks, file_state=states, mask_hash=hashes)


def _inspect(files: Files) -> Json:
    state = _states(files)  # first, so that it gives away a change during the reading
    facts = inspect_header(files)
    return facts | {
        "file_state": state,
        "content_hash": "" if "problem" in facts else _hash(files[0]),
        "mask_hash": _mask_hashes(files[1:]),
    }


def inspect_files(files: list[Files], threads: int) -> Iterable[Json]:
    return map_images(_inspect, files, threads)


def refuse_changed(images: pd.DataFrame, threads: int) -> None:
    """Stop if files differ from the index. Only those whose size or dates do are read again."""
    touched = images[images["file_state"] != list(map(_states, files_of(images)))]
    found = inspect_files(files_of(touched), threads)
    refuse(
        "These images or their masks changed while they were waiting to be read",
        [
            then["path"]
            for then, now in zip(touched.to_dict("records"), found, strict=True)
            if any(then[name] != now[name] for name in HASHES)
        ],
        "Once nothing is writing to them, run the same command again.",
    )
