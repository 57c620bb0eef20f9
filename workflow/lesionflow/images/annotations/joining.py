"""Gives each picture the annotation files that name it, and lists those that find none."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

import pandas as pd

from lesionflow.config.hospital import Hospital
from lesionflow.images.annotations.claims import Rank, read_claims
from lesionflow.images.annotations.finding import Annotation, named_annotations
from lesionflow.images.annotations.formats import outlined_frame
from lesionflow.images.annotations.names import Names
from lesionflow.images.inspection import with_masks
from lesionflow.images.pictures import BadImage
from lesionflow.schema.reasons import Reason
from lesionflow.sheets.hospital import HospitalSheets

Stray = tuple[str, str, str]  # an annotation's name and path, and why it is not used


def _names(images: pd.DataFrame) -> Names:
    names = Names()
    for row in images[images["path"] != ""].itertuples():
        if row.excluded not in (Reason.NOT_AN_IMAGE, Reason.STRAY_MASK):
            names.add(row.path, row.image, row.sop_uid)
    return names


def _own_masks(images: pd.DataFrame, hospital: Hospital, names: Names) -> list[dict[str, Rank]]:
    """The masks that each row came with. A COCO file stays with the rows that it outlines."""
    ranks, outlined = defaultdict[str, Rank](lambda: Rank.DRAWN), dict[str, set[str]]()
    for path in {p for paths in images["masks"] for p in paths if p.lower().endswith(".json")}:
        with suppress(BadImage):  # whoever needs the file says what is wrong with it
            claims = read_claims(path, path, hospital.mask_suffix)
            if claims and claims[0].entry:
                found = (claim.pictures(names) for claim in claims)
                outlined[path] = {pictures[0] for pictures in found if len(pictures) == 1}
            elif claims:
                ranks[path] = claims[0].rank
    return [
        {mask: ranks[mask] for mask in masks if picture in outlined.get(mask, [picture])}
        for picture, masks in zip(images["path"], images["masks"], strict=True)
    ]


def _offers(
    files: list[Annotation], images: pd.DataFrame, names: Names
) -> tuple[dict[str, dict[str, Rank]], list[Stray]]:
    """The files that name each picture, and why the others name none."""
    offers, strays = defaultdict[str, dict[str, Rank]](dict), list[Stray]()
    contents = dict(zip(images["path"], images["content_hash"], strict=True))
    for file in files:
        strays += [] if file.claims else [(file.name, file.path, file.fault)]
        among = images[images["row"].isin(file.rows)] if file.rows else None
        within = names if among is None else _names(among)
        for claim in file.claims:
            found = claim.pictures(within)
            if among is not None and not (found or claim.entry):
                found = [path for path in among["path"] if path]
            if len({contents[path] or path for path in found}) == 1:  # one picture, or its copies
                for path in found:
                    offers[path][file.path] = claim.rank
            else:
                fault = f"fits {len(found)} pictures" if found else "names no picture here"
                entry = f"its entry {claim.entry} " * bool(claim.entry)
                strays.append((file.name, file.path, entry + fault))
    return offers, strays


def _choose(
    images: pd.DataFrame, hospital: Hospital, names: Names, offers: dict[str, dict[str, Rank]]
) -> Iterator[dict[str, Rank]]:
    """Each row's outlines. What a sheet gives a row stands."""
    for row, own in zip(images.itertuples(), _own_masks(images, hospital, names), strict=True):
        if hospital.sheet and (own or row.box):
            yield own
        else:
            found = own | offers.get(row.path, {})
            yield {path: rank for path, rank in found.items() if rank == min(found.values())}


def with_annotations(
    images: pd.DataFrame, beside: list[Annotation], sheets: HospitalSheets
) -> pd.DataFrame:
    """The rows with their outlines, and a row for each annotation that is not used."""
    hospital, named = sheets.hospital, named_annotations(sheets)
    files = list({os.path.abspath(file.path): file for file in [*beside, *named]}.values())
    if not files and not images["masks"].map(len).any():
        return images
    if named and hospital.folder:  # they may lie within it
        known = [os.path.abspath(file.path) for file in named]
        images = images[~images["path"].map(os.path.abspath).isin(known)]
    names = _names(images)
    offers, strays = _offers(files, images, names)
    chosen = list(_choose(images, hospital, names, offers))

    offered = {*chain(*offers.values(), *([] if hospital.sheet else images["masks"]))}
    shown = {file.path: file.name for file in files}
    strays += [
        (shown.get(path, os.path.basename(path)), path, "its picture has another outline")
        for path in sorted(offered.difference(*chosen))
    ]
    unused = pd.DataFrame(strays, columns=["image", "path", "excluded_detail"], dtype=str)

    images = with_masks(images, list(map(list, chosen)))
    frames = [
        # Without a width no header has been read, and this index is only a rehearsal.
        row.frame
        or (outlined_frame(row.path, row.masks, hospital.mask_labels) if row.width else "")
        for row in images.itertuples()
    ]
    is_unconfirmed = [Rank.UNCONFIRMED in outlines.values() for outlines in chosen]
    images = images.assign(frame=frames, model_labelled=is_unconfirmed)
    return pd.concat([images, unused.assign(excluded=Reason.STRAY_ANNOTATION)], ignore_index=True)
