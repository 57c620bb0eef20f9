"""The jobs of `crop: found`. Only the training cohort's outlines shape a crop or a score."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from lesionflow.cache import array_writer
from lesionflow.catalog import CASE
from lesionflow.cohorts.exclusions import used
from lesionflow.cohorts.normalisation import build_cache
from lesionflow.config.jobs import Geometry
from lesionflow.evaluation.selection import selected_seeds
from lesionflow.files import Json, read_json, write_parquet
from lesionflow.finding.crops import found_outlines, place_of, unit_batches, write_crops
from lesionflow.images.decode import DecodedImages
from lesionflow.images.found import training_outline
from lesionflow.images.lesions import is_drawn, is_drawn_by_hand, lesion_box
from lesionflow.images.parallel import map_images
from lesionflow.models.factory import build_finder
from lesionflow.schema.columns import DRAWN_EDGES, EDGES, MEMBERS
from lesionflow.schema.model import WEIGHTS
from lesionflow.schema.runs import FinderRun
from lesionflow.training.hardware import prepare
from lesionflow.training.scoring import load_network, predict_cohort

PLACE = [*EDGES, "confidence", *DRAWN_EDGES, "dice", "overlap"]


def write_pairs(rows: Path, decoded: list[Path], side: int, threads: int, pairs: Path) -> None:
    """Cache each outlined training picture, followed by its outline."""
    train = used(pd.read_parquet(rows)).query("cohort == 'train'")
    train = train[is_drawn_by_hand(train)]
    outlines = map_images(partial(training_outline, side=side), train.to_dict("records"), threads)
    pictures = unit_batches(train, DecodedImages(decoded), 1)
    with array_writer(pairs, (2 * len(train), side, side), np.float16) as append:
        for [picture], outline in zip(pictures, outlines, strict=True):
            append(np.stack([picture, outline]))


def find_lesions(
    geometry: Geometry,
    windows: int,
    compute: Json,
    threads: int,
    rows: Path,
    decoded: list[Path],
    finder: Path,
    folder: Path,
    members: Path,
    lesions: Path,
) -> None:
    """Crop one part's images. A training picture is cropped by its own outline, if it has one."""
    run: FinderRun = read_json(finder)
    images = used(pd.read_parquet(rows)).reset_index(drop=True)
    is_taught = (images["cohort"] == "train") & is_drawn(images)
    sought, device = images[~is_taught], prepare(compute, threads)
    network = load_network(run["settings"], finder.with_name(WEIGHTS), device, build_finder)
    found = found_outlines(network, run["settings"]["training"], sought, DecodedImages(decoded))
    places = pd.DataFrame([place_of(*each) for each in found], sought.index, PLACE, float)

    boxes = places[EDGES].reindex(images.index)
    for position, row in images[is_taught].to_dict("index").items():
        boxes.loc[position] = lesion_box(row)
    crops = write_crops(images, boxes.to_numpy(), geometry, windows, threads, folder)
    write_parquet(members, MEMBERS.check(crops[MEMBERS.names]))
    write_parquet(lesions, sought.join(places))
    print(f"Cropped {len(sought)} images by the finder, and {is_taught.sum()} as drawn.")


def score_drawn(
    geometry: Geometry,
    windows: int,
    compute: Json,
    threads: int,
    found: list[Path],
    statistics: Path,
    selection: Path,
    records: list[Path],
    lesions: Path,
    predictions: Path,
) -> None:
    """List the scored images' lesions, and score again the cases that a person outlined whole."""
    images = pd.concat(map(pd.read_parquet, found), ignore_index=True).query("cohort != 'train'")
    write_parquet(lesions, images[[*CASE, "image", *PLACE, "cohort"]])
    # Internal validation chose the runs by their found crops, so it could not compare fairly.
    is_outlined = images["overlap"].notna() & (images["cohort"] != "validation")
    drawn = images[is_outlined.groupby([images[key] for key in CASE]).transform("all")]
    if drawn.empty:
        write_parquet(predictions, drawn[CASE])
        return
    chosen, runs = selected_seeds(selection), {r: read_json(r)["settings"] for r in records}
    reported = [
        (settings, record.with_name(WEIGHTS))
        for record, settings in runs.items()
        if settings["seed"] in chosen[settings["model"]]
    ]
    with tempfile.TemporaryDirectory(dir=predictions.parent) as name:
        scratch, method = Path(name), reported[0][0]["training"]["normalisation"]
        members, cache = scratch / "members.parquet", scratch / "cache.npy"
        crops = write_crops(
            drawn, drawn[DRAWN_EDGES].to_numpy(), geometry, windows, threads, scratch
        )
        write_parquet(members, crops[MEMBERS.names])
        build_cache(method, members, [scratch], statistics, cache)
        scoring = [(*run, scratch / f"{number}.parquet") for number, run in enumerate(reported)]
        predict_cohort(scoring, compute, threads, members, cache)
        write_parquet(predictions, pd.concat(pd.read_parquet(scores) for *_, scores in scoring))
