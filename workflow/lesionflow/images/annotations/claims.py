"""What an annotation file says of the pictures that it outlines."""

import os
from dataclasses import dataclass
from enum import IntEnum, auto

from lesionflow.files import Json
from lesionflow.images.annotations.names import VOLUMES, Names, stem, without_mask_word
from lesionflow.images.annotations.shapes import MODEL_LABELLED, Coco, open_json
from lesionflow.images.pictures import SUFFIXES, is_dicom, reading


class Rank(IntEnum):
    """A picture takes only its outlines of the first rank that it has."""

    DRAWN = auto()
    BARE_VOLUME = auto()  # `a.nrrd` beside `a.seg.nrrd` is the viewer's copy of the scan
    CORRECTED = auto()  # a finder's, which a person has since confirmed
    UNCONFIRMED = auto()


@dataclass(frozen=True)
class Claim:
    """One picture's outline. `names` are tried in turn, each as a path and what it is known as."""

    names: list[tuple[str, str]]
    rank: Rank = Rank.DRAWN
    entry: str = ""  # which, in a file of several pictures

    def pictures(self, pictures: Names) -> list[str]:
        return next(filter(None, (pictures.find(*name) for name in self.names)), [])


def read_claims(path: str, name: str, mask_suffix: str) -> list[Claim] | None:
    """`name` is the path within its folder. None if the file is no annotation."""
    own = [(name, stem(name)), (name, without_mask_word(name, mask_suffix))]
    if path.lower().endswith(VOLUMES):
        return [Claim(own, Rank.BARE_VOLUME if own[0] == own[1] else Rank.DRAWN)]
    with reading(path):
        if path.lower().endswith(".json"):
            return _json_claims(path, own)
        if not is_dicom(path):
            return [Claim(own)] if path.lower().endswith(SUFFIXES) else None
        from lesionflow.images.annotations.dicom_seg import outlined_uids
        from lesionflow.images.dicom import read_dataset

        dataset = read_dataset(path)
        uids = outlined_uids(dataset) if "SegmentSequence" in dataset else []
        if len(uids) > 1:
            return [Claim([("", uid)], entry=uid) for uid in uids]
        return [Claim([*(("", uid) for uid in uids), *own])] if "Rows" in dataset else None


def _json_claims(path: str, own: list[tuple[str, str]]) -> list[Claim] | None:
    if (document := open_json(path)) is None:
        return None
    if isinstance(document, Coco):
        return [Claim([(name, stem(name))], entry=name) for name in document.outlined()]
    picture = (document.get("imagePath") or "").replace("\\", "/")
    picture = os.path.normpath(os.path.join(os.path.dirname(own[0][0]), picture))
    # Its own name comes first, as a picture and its file are often renamed together.
    names = [*own, (picture, stem(picture))]
    return [Claim(names, _labelme_rank(document))] if document["shapes"] else []


def _labelme_rank(document: Json) -> Rank:
    if (flag := (document.get("flags") or {}).get(MODEL_LABELLED)) is None:
        return Rank.DRAWN
    return Rank.UNCONFIRMED if flag is True else Rank.CORRECTED


def began_as_found(mask: str) -> bool:
    """Whether a finder first drew this outline, corrected since or not."""
    document = open_json(mask) if mask.lower().endswith(".json") else None
    return isinstance(document, dict) and _labelme_rank(document) != Rank.DRAWN
