"""The job that gives a study its lesion finder."""

from pathlib import Path

from lesionflow.archive import FINDERS
from lesionflow.files import Json, copy, digest, file_hash, read_json
from lesionflow.finding.stages import write_pairs
from lesionflow.pipeline.identity import FINDER_TRAINING, Recipe
from lesionflow.pipeline.store import require_code
from lesionflow.schema.model import WEIGHTS
from lesionflow.training.finder import train_finder


def find_or_train_finder(
    study: Path,
    recipe: Recipe,
    pretrained: Path | None,
    compute: Json,
    threads: int,
    rows: Path,
    decoded: list[Path],
    record: Path,
) -> None:
    """Like a run, a finder is known by its settings, code and pixels, and is trained only once."""
    require_code(FINDER_TRAINING, recipe["code"])
    settings, pairs = recipe["settings"], record.with_name("pairs.npy")
    write_pairs(rows, decoded, settings["training"]["image_size"], threads, pairs)
    key = digest(recipe, file_hash(pairs), pretrained and file_hash(pretrained))
    whole = [
        stored
        for stored in sorted(study.parent.glob(f"*/{FINDERS}/{key}/{record.name}"))
        if file_hash(stored.with_name(WEIGHTS)) == read_json(stored)["weights"]
    ]
    folder = whole[0].parent if whole else study / FINDERS / key
    if not whole:
        train_finder(settings, compute, threads, pairs, pretrained, folder)
    for name in (WEIGHTS, record.name):
        copy(folder / name, record.with_name(name))
    pairs.unlink()
