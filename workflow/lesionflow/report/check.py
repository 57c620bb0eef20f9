"""The private page of `snakemake check`: what was read, left out and will be trained on."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from lesionflow.cache import WHITE, centre_crop
from lesionflow.cohorts.exclusions import used
from lesionflow.cohorts.summary import exclusion_list, read_parts
from lesionflow.config.hospital import KINDS
from lesionflow.config.jobs import Cataloguing
from lesionflow.files import Json, read_json, write_text
from lesionflow.images.decode import DecodedImages
from lesionflow.images.pictures import BadImage, open_picture, upright
from lesionflow.report.html import picture_url, render
from lesionflow.report.layout import Table, records
from lesionflow.report.tables import counts
from lesionflow.schema.reasons import WORDING
from lesionflow.sheets.hospital import open_sheets
from lesionflow.sheets.subtypes import NAMES, read_markers
from lesionflow.sources import Sources

SAMPLES_PER_GROUP, MOST_SAMPLES, MOST_PAIRS, MOST_LINES = 6, 240, 100, 500
PREVIEW_SIZE = 300
READINGS = {True: "positive or high", False: "negative or low", None: "undecided"}
Card = tuple[list[str], str]


def _listed(caption: str, table: pd.DataFrame) -> Table:
    notes = [f"The first {MOST_LINES} of {len(table)} lines."] * (len(table) > MOST_LINES)
    return records(caption, table[:MOST_LINES].to_dict("records"), notes)


def _label_readings(rows: pd.DataFrame) -> Table:
    read = rows[rows["raw_label"] != ""].assign(
        label=lambda t: t["label"].replace("", "not a class")
    )
    table = read.groupby(["hospital", "raw_label", "label"]).size().reset_index()
    return _listed(
        "How each label was read",
        table.set_axis(["hospital", "as written", "read as", "rows"], axis=1),
    )


def _marker_readings(rows: pd.DataFrame, settings: Cataloguing, sources: Sources) -> Table:
    lines = []
    for name, images in rows[rows["included"]].groupby("hospital"):
        sheets = open_sheets(settings.hospitals[name], sources)
        if settings.uses_subtype and sheets.derives_subtype:
            table = sheets.marker_table(images)
            lines += [
                {
                    "hospital": name,
                    "marker": NAMES[marker],
                    "as written": text,
                    "read as": READINGS[reading],
                    "rows": (table[marker] == text).sum(),
                }
                for marker, readings in read_markers(table, settings.markers).items()
                for text, reading in sorted(readings.items())
            ]
    return _listed("How each marker was read", pd.DataFrame(lines))


def _urls(images: pd.DataFrame, pictures: DecodedImages, size: int) -> list[str]:
    return (
        [picture_url(centre_crop(p, size) / WHITE) for p in pictures.read(images)]
        if len(images)
        else []
    )


def _pair_cards(pairs: pd.DataFrame, pictures: DecodedImages, size: int) -> list[Card]:
    pairs = pairs.assign(agree=pairs["first_label"] == pairs["second_label"])
    pairs = pairs.sort_values(["agree", "agreement"])[:MOST_PAIRS]
    sides = [
        pairs.filter(like=side).rename(columns=lambda c: c.partition("_")[2])
        for side in ("first_", "second_")
    ]
    urls = zip(*(_urls(side, pictures, size) for side in sides), strict=True)
    names = zip(
        *(side["hospital"] + " " + side["image"] + " (" + side["label"] + ")" for side in sides),
        strict=True,
    )
    return [
        (list(both), f"{'Identical' if exact else 'Nearly identical'}: {first} and {second}")
        for both, (first, second), exact in zip(urls, names, pairs["exact"], strict=True)
    ]


def _sample_cards(images: pd.DataFrame, pictures: DecodedImages, size: int) -> list[Card]:
    groups = ["hospital", "device", "view", "label"]
    shuffled = images.sort_values("picture_hash")
    turn = shuffled.groupby(groups).cumcount()
    chosen = shuffled.loc[
        turn[turn < SAMPLES_PER_GROUP].sort_values().index[:MOST_SAMPLES]
    ].sort_values(groups)
    captions = chosen[[*groups, "patient_id"]].agg(", ".join, axis=1)
    return [
        ([url], caption)
        for url, caption in zip(_urls(chosen, pictures, size), captions, strict=True)
    ]


def _preview_card(image: Json) -> Card:
    """The file itself, whole and in colour: what is left out has no decoded copy."""
    caption = f"{image['hospital']} {image['image']}"
    try:
        picture = open_picture(image["path"], image["frame"])
    except BadImage as error:
        return [], f"{caption} {error}"
    pixels = np.asarray(picture.grey if picture.colours is None else picture.colours)
    shown = Image.fromarray(np.rint(pixels * np.float32(255 / picture.white)).astype(np.uint8))
    shown.thumbnail((PREVIEW_SIZE, PREVIEW_SIZE))
    return [picture_url(np.asarray(upright(shown, picture.orientation)) / 255)], caption


def _left_out_kinds(rows: pd.DataFrame) -> list[Json]:
    """Each kind of picture that `keep` could let in, with a few from each hospital."""
    left_out = rows[rows["excluded"].isin(KINDS)].sort_values(["hospital", "content_hash"])
    return [
        {
            "code": kind,
            "wording": WORDING[kind],
            "count": len(images),
            "cards": [
                _preview_card(image)
                for image in images.groupby("hospital").head(SAMPLES_PER_GROUP).to_dict("records")
            ],
        }
        for kind, images in left_out.groupby("excluded")
    ]


def write_check_page(
    settings: Cataloguing,
    sources: Sources,
    name: str,
    image_size: int,
    rows: list[Path],
    duplicates: list[Path],
    decoded: list[Path],
    audit: Path,
    page: Path,
) -> None:
    """Write a study's private data-check page."""
    table, pairs = read_parts(rows, duplicates)
    pictures, findings = DecodedImages(decoded), read_json(audit)
    tables = [
        *counts(findings),
        _label_readings(table),
        _marker_readings(table, settings, sources),
        _listed("Exclusions", exclusion_list(table)),
    ]
    html = render(
        "check.html.jinja",
        name=name,
        audit=findings,
        tables=tables,
        pairs=_pair_cards(pairs, pictures, image_size),
        pair_count=len(pairs),
        kinds=_left_out_kinds(table),
        samples=_sample_cards(used(table), pictures, image_size),
    )
    write_text(page, html)
    print(f"Wrote {page}")
