"""Forms the development cohorts, and admits each external cohort against them.

Each part of a study gets a folder with `members.parquet` (a row per image used, in cache order),
`rows.parquet` (every row, with its reason if excluded) and `duplicates.parquet`.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from lesionflow.catalog import CASE, INTERNAL_COHORTS
from lesionflow.cohorts.eligibility import UNCLAIMED, assess
from lesionflow.cohorts.exclusions import exclude, exclusion_counts, require_classes, used
from lesionflow.cohorts.grouping import in_same_case
from lesionflow.cohorts.splitting import assign_cohorts
from lesionflow.config.jobs import Eligibility, Splitting
from lesionflow.errors import Problems
from lesionflow.files import write_parquet
from lesionflow.images.decode import DecodedImages
from lesionflow.images.duplicates import find_duplicates
from lesionflow.images.listing import open_clinical
from lesionflow.sources import Sources

MEMBER_COLUMNS = [
    *CASE,
    "person",
    "unit",
    "label",
    "cohort",
    "view",
    "device",
    "image",
    "slot",
    "picture_hash",
]
PAIR_COLUMNS = [*CASE, "person", "label", "image", "slot"]


def claimed_rows(tables: list[pd.DataFrame], cohort: str) -> pd.DataFrame:
    """One part's rows and all excluded ones, in an order that the sheet's own does not affect."""
    images = pd.concat(tables)
    images = images[(images["claimed_by"] == cohort) | (images["excluded"] != "")]
    return images.sort_values(
        [*CASE, "view", "content_hash", "image", "frame", "box"], ignore_index=True
    )


def require_part_classes(images: pd.DataFrame, cohort: str, classes: list[str]) -> None:
    name = "development" if cohort == UNCLAIMED else cohort
    require_classes(images.assign(cohort=name), [name], classes)


def _assess_all(
    decoded: DecodedImages,
    settings: Eligibility,
    sources: Sources,
    cohort: str,
    like: pd.DataFrame | None,
) -> pd.DataFrame:
    problems, tables = Problems(), []
    for name, hospital in settings.hospitals.items():
        with problems.gather():
            tables.append(assess(decoded.table(name), open_clinical(hospital, sources), settings))
    problems.raise_any()
    images = claimed_rows(tables, cohort)
    if like is not None:
        shared = pd.MultiIndex.from_frame(images[CASE]).isin(pd.MultiIndex.from_frame(like[CASE]))
        exclude(images, pd.Series(~shared), "not a case of the study whose split is shared")
    require_part_classes(images, cohort, settings.target.names)
    return images


def _duplicate_pairs(
    images: pd.DataFrame, decoded: DecodedImages, first_new: int = 0
) -> pd.DataFrame:
    """Duplicates between different patients, side by side. One patient may repeat a picture."""
    found = find_duplicates(
        decoded.read(images, "thumbnails"), images["picture_hash"].tolist(), first_new
    )
    sides = [
        images[PAIR_COLUMNS].iloc[found[side]].add_prefix(f"{side}_").reset_index(drop=True)
        for side in ("first", "second")
    ]
    pairs = pd.concat([found, *sides], axis=1)
    return pairs[pairs["first_person"] != pairs["second_person"]]


def _components(nodes: pd.Series, first: pd.Series, second: pd.Series) -> pd.Series:
    """For each node, the smallest node that the pairs connect it to."""
    names = pd.Index(nodes.unique()).sort_values()
    edges = (np.ones(len(first)), (names.get_indexer(first), names.get_indexer(second)))
    _, component = connected_components(coo_array(edges, (len(names),) * 2), directed=False)
    return nodes.map(pd.Series(names, names).groupby(component).transform("first"))


def _write(images: pd.DataFrame, pairs: pd.DataFrame, folder: Path) -> None:
    members = used(images)[MEMBER_COLUMNS]
    write_parquet(folder / "members.parquet", members)
    write_parquet(folder / "rows.parquet", images)
    write_parquet(folder / "duplicates.parquet", pairs)
    for cohort, cases in members.drop_duplicates(CASE).groupby("cohort"):
        print(f"{cohort}: {len(cases)} cases, {cases['label'].value_counts().to_dict()}")
    print(f"Duplicate pairs between patients: {len(pairs)}")
    print(*exclusion_counts(images), sep="\n")


def split_development(
    settings: Splitting, sources: Sources, decoded: list[Path], like: Path | None, folder: Path
) -> None:
    """Split the development hospitals by patient, keeping duplicates together."""
    pictures = DecodedImages(decoded)
    model = pd.read_parquet(like) if like else None
    images = _assess_all(pictures, settings.eligibility, sources, UNCLAIMED, model)
    eligible = used(images)
    pairs = _duplicate_pairs(eligible, pictures)
    images["unit"] = _components(images["person"], pairs["first_person"], pairs["second_person"])

    picture = _components(
        pd.Series(range(len(eligible)), eligible.index), pairs["first"], pairs["second"]
    )
    disputed = eligible["label"].groupby(picture).transform("nunique") > 1
    disputed = in_same_case(images, disputed.reindex(images.index, fill_value=False))
    exclude(images, disputed, "duplicate pictures with conflicting labels")

    assign_cohorts(images, settings, sources, model)
    require_development_classes(images, settings)
    _write(images, pairs, folder)


def require_development_classes(images: pd.DataFrame, settings: Splitting) -> None:
    wanted = (
        INTERNAL_COHORTS
        if settings.split.test and not settings.split.like
        else INTERNAL_COHORTS[:2]
    )
    require_classes(images, list(wanted), settings.eligibility.target.names)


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
    images = _assess_all(
        pictures, settings, sources, cohort, pd.read_parquet(like) if like else None
    )
    taken = pd.concat(map(pd.read_parquet, earlier))
    exclude(images, images["person"].isin(taken["person"]), "patient is in another cohort")

    both = pd.concat([taken, used(images)], ignore_index=True)
    pairs = _duplicate_pairs(both, pictures, first_new=len(taken))
    everyone = pd.concat([taken["person"], images["person"]], ignore_index=True)
    units = _components(everyone, pairs["first_person"], pairs["second_person"])
    images["unit"] = units[len(taken) :].to_numpy()
    exclude(
        images, images["unit"].isin(units[: len(taken)]), "duplicate of a picture in another cohort"
    )

    images["cohort"] = cohort
    require_part_classes(images, cohort, settings.target.names)
    _write(images, pairs, folder)
