"""The private page of `snakemake check`: what was read, left out and will be trained on."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageChops, ImageFilter

from lesionflow.cache import WHITE, centre_crop
from lesionflow.cohorts.exclusions import used
from lesionflow.cohorts.summary import read_parts
from lesionflow.config.hospital import KINDS
from lesionflow.config.jobs import Cataloguing
from lesionflow.files import Json, read_json, write_text
from lesionflow.images.decode import DecodedImages
from lesionflow.images.lesions import drawn_outline
from lesionflow.images.pictures import BadImage, open_picture, upright
from lesionflow.report.html import picture_url, render
from lesionflow.report.names import Names
from lesionflow.report.sections.data_check import check_blocks
from lesionflow.schema.reasons import WORDING
from lesionflow.sources import Sources

SAMPLES_PER_GROUP, MOST_SAMPLES, MOST_PAIRS = 6, 240, 100
PREVIEW_SIZE, OUTLINE_COLOUR = 300, "yellow"
Card = tuple[list[str], str]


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
    captions += np.where(chosen["model_labelled"], " (model-labelled outline)", "")
    cards = []
    for image, url, caption in zip(
        chosen.to_dict("records"), _urls(chosen, pictures, size), captions, strict=True
    ):
        try:
            outline = drawn_outline(image)
            cards.append(([url] if outline is None else [_preview(image, outline), url], caption))
        except BadImage as error:  # a study of whole images has not read its masks before
            cards.append(([url], f"{caption}: {image['image']} {error}"))
    return cards


def _with_rim(shown: Image.Image, outline: np.ndarray) -> Image.Image:
    """The line runs just outside the lesion, so that it hides none of it."""
    small = Image.fromarray(outline).convert("L").resize(shown.size, Image.Resampling.BOX)
    inside = small.point(lambda level: 255 * (level > 0))
    rim = ImageChops.subtract(inside.filter(ImageFilter.MaxFilter(5)), inside)
    return Image.composite(Image.new("RGB", shown.size, OUTLINE_COLOUR), shown.convert("RGB"), rim)


def _preview(image: Json, outline: np.ndarray | None = None) -> str:
    """The file itself, whole and in colour."""
    picture = open_picture(image["path"], image["frame"])
    pixels = np.asarray(picture.grey if picture.colours is None else picture.colours)
    white = 2 ** image["bit_depth"] - 1 if picture.white == WHITE else picture.white
    levels = np.rint(pixels * np.float32(255 / white)).clip(0, 255)
    shown = Image.fromarray(levels.astype(np.uint8))
    shown.thumbnail((PREVIEW_SIZE, PREVIEW_SIZE))
    shown = shown if outline is None else _with_rim(shown, outline)
    return picture_url(np.asarray(upright(shown, picture.orientation)) / 255)


def _preview_card(image: Json) -> Card:
    """What is left out has no decoded copy."""
    caption = f"{image['hospital']} {image['image']}"
    try:
        return [_preview(image)], caption
    except BadImage as error:
        return [], f"{caption} {error}"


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
    names: dict[str, str] | None = None,
) -> None:
    """Write a study's private data-check page."""
    table, pairs = read_parts(rows, duplicates)
    pictures, shown = DecodedImages(decoded), Names(names or {})
    html = render(
        "check.html.jinja",
        name=name,
        blocks=check_blocks(table, read_json(audit), settings, sources, shown),
        pairs=_pair_cards(pairs, pictures, image_size),
        pair_count=len(pairs),
        has_finder=settings.crop == "found",
        kinds=_left_out_kinds(table),
        samples=_sample_cards(used(table), pictures, image_size),
    )
    write_text(page, html)
    print(f"Wrote {page}")
