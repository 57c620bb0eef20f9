"""Forms the development cohorts, and admits each external cohort against them.

Each part of a study gets a folder with `members.parquet` (a row per image used, in cache order),
`rows.parquet` (every row, with its reason if excluded) and `duplicates.parquet`.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from lesionflow.catalog import CASE
from lesionflow.cohorts.eligibility import UNCLAIMED, claim_cases, part_rows
from lesionflow.cohorts.exclusions import (
    exclusion_counts,
    require_classes,
    require_training_material,
    used,
)
from lesionflow.cohorts.grouping import in_same_case
from lesionflow.cohorts.pairs import duplicate_pairs
from lesionflow.cohorts.splitting import assign_cohorts, thin_training
from lesionflow.config.jobs import Eligibility, Splitting
from lesionflow.errors import Problems
from lesionflow.files import write_parquet
from lesionflow.images.decode import DecodedImages
from lesionflow.schema.columns import MEMBERS, ROWS
from lesionflow.schema.reasons import Reason, exclude
from lesionflow.sheets.hospital import open_sheets
from lesionflow.sources import Sources


def _claimed(decoded: DecodedImages, settings: Eligibility, sources: Sources) -> list[pd.DataFrame]:
    problems, tables = Problems(), []
    for name, hospital in settings.hospitals.items():
        with problems.gather():
            tables.append(
                claim_cases(decoded.table(name), open_sheets(hospital, sources), settings)
            )
    problems.raise_any()
    return tables


def _components(nodes: pd.Series, first: pd.Series, second: pd.Series) -> pd.Series:
    """For each node, the smallest node that the pairs connect it to."""
    names = pd.Index(nodes.unique()).sort_values()
    edges = (np.ones(len(first)), (names.get_indexer(first), names.get_indexer(second)))
    _, component = connected_components(coo_array(edges, (len(names),) * 2), directed=False)
    return nodes.map(pd.Series(names, names).groupby(component).transform("first"))


def _write(images: pd.DataFrame, pairs: pd.DataFrame, folder: Path) -> None:
    members = MEMBERS.check(used(images)[MEMBERS.names])
    write_parquet(folder / "members.parquet", members)
    write_parquet(folder / "rows.parquet", ROWS.check(images))
    write_parquet(folder / "duplicates.parquet", pairs)
    for cohort, cases in members.drop_duplicates(CASE).groupby("cohort"):
        print(f"{cohort}: {len(cases)} cases, {cases['label'].value_counts().to_dict()}")
    print(f"Duplicate pairs between patients: {len(pairs)}")
    print(*exclusion_counts(images), sep="\n")


def split_development(
    settings: Splitting, sources: Sources, decoded: list[Path], like: Path | None, folder: Path
) -> None:
    """Split the development hospitals by patient, keeping duplicates together."""
    if settings.share and like:  # a subset changes nothing else of its study's split
        rows, pairs = (pd.read_parquet(like.with_stem(name)) for name in ("rows", "duplicates"))
        rows = thin_training(rows, settings.share, settings.split.seed)
        require_training_material(rows, settings.eligibility.views, settings.eligibility.crop)
        _write(rows, pairs, folder)
        return
    pictures = DecodedImages(decoded)
    shared = pd.read_parquet(like) if like else None
    hospitals = _claimed(pictures, settings.eligibility, sources)
    images = part_rows(hospitals, UNCLAIMED, settings.eligibility.target.names, shared)
    eligible = used(images)
    pairs = duplicate_pairs(eligible, pictures, settings.eligibility.duplicates)
    units = _components(images["person"], pairs["first_person"], pairs["second_person"])

    picture = _components(
        pd.Series(range(len(eligible)), eligible.index), pairs["first"], pairs["second"]
    )
    disputed = eligible["label"].groupby(picture).transform("nunique") > 1
    disputed = in_same_case(images, disputed.reindex(images.index, fill_value=False))
    images = exclude(images.assign(unit=units), disputed, Reason.CONFLICTING_DUPLICATES)
    images = assign_cohorts(images, settings, sources, shared)
    require_training_material(images, settings.eligibility.views, settings.eligibility.crop)
    _write(images, pairs, folder)


def admit_external(
    settings: Eligibility,
    sources: Sources,
    cohort: str,
    decoded: list[Path],
    earlier: list[Path],
    like: Path | None,
    folder: Path,
) -> None:
    """Form an external cohort, without the patients and pictures of the cohorts before it."""
    pictures = DecodedImages(decoded)
    shared = pd.read_parquet(like) if like else None
    images = part_rows(_claimed(pictures, settings, sources), cohort, settings.target.names, shared)
    taken = pd.concat([MEMBERS.fill(pd.DataFrame()), *map(pd.read_parquet, earlier)])
    images = exclude(images, images["person"].isin(taken["person"]), Reason.PATIENT_ELSEWHERE)

    both = pd.concat([taken, used(images)], ignore_index=True)
    pairs = duplicate_pairs(both, pictures, settings.duplicates, first_new=len(taken))
    everyone = pd.concat([taken["person"], images["person"]], ignore_index=True)
    units = _components(everyone, pairs["first_person"], pairs["second_person"])
    images = images.assign(unit=units[len(taken) :].to_numpy())
    images = exclude(images, images["unit"].isin(units[: len(taken)]), Reason.PICTURE_ELSEWHERE)
    require_classes(images, [cohort], settings.target.names)
    _write(images, pairs, folder)
