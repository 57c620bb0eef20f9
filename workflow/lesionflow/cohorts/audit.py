"""Where a study's cases went and what could make its result misleading, before any training."""

from itertools import combinations

import pandas as pd

from lesionflow.catalog import CASE, MODALITY
from lesionflow.cohorts.attributes import ATTRIBUTE
from lesionflow.cohorts.eligibility import UNCLAIMED
from lesionflow.cohorts.enrolment import case_flow, enrolment
from lesionflow.cohorts.exclusions import used
from lesionflow.cohorts.precision import expected_intervals
from lesionflow.cohorts.privacy import pool_rare
from lesionflow.config.jobs import Cataloguing
from lesionflow.errors import refuse
from lesionflow.schema.audit import Audit
from lesionflow.schema.reasons import WORDING, Reason
from lesionflow.sheets.hospital import HospitalSheets, open_sheets, views_present
from lesionflow.sheets.joins import keyed_rows
from lesionflow.sheets.text import plain
from lesionflow.sheets.variables import as_numbers
from lesionflow.sources import Sources

CONFOUNDING_P, CONFOUNDING_STRENGTH = 0.01, 0.2


def _predicts_label(images: pd.DataFrame, column: str) -> str:
    """The evidence that it does, if there is any."""
    cases = images.drop_duplicates(["unit", "label", column])
    observed = pd.crosstab(cases[column], cases["label"]).to_numpy()
    if min(observed.shape) < 2:
        return ""
    from scipy.stats import contingency  # slow, and needless with one device and one hospital

    p = contingency.chi2_contingency(observed, correction=False).pvalue
    strength = contingency.association(observed, method="cramer", correction=False)
    is_clear = p < CONFOUNDING_P and strength >= CONFOUNDING_STRENGTH
    return f"Cramér's V {strength:.2f}, p = {p:.1g}" if is_clear else ""


def refuse_mixed_depths(images: pd.DataFrame) -> None:
    """A hospital whose 12-bit pictures read as nearly black would score like a failed model."""
    for _, rows in images.groupby(images["view"].map(MODALITY)):
        dim = (rows["doubt"] == Reason.DIM).groupby(rows["hospital"]).all()
        refuse(
            "These hospitals' 16-bit files use at most 14 bits, so are far darker than the rest",
            dim.index[dim & ~dim.all()],
            "Set `bit_depth` for them, such as 12.",
        )


def _labels_for_both_breasts(
    images: pd.DataFrame, sheets: HospitalSheets, columns: list[str]
) -> int:
    """How many sheet rows label a left and a right case at once."""
    tables = [table for column in columns if sheets.has(column) for table in sheets.holders(column)]
    by_patient = any(
        t is not sheets.main and keyed_rows(t, [])[1] == ["patient_id"] for t in tables
    )
    sides = images[images["side"] != ""].groupby("patient_id" if by_patient else "row")["side"]
    return int((sides.nunique() > 1).sum())


def _shared_ids(images: pd.DataFrame, settings: Cataloguing) -> dict[tuple[str, str], set[str]]:
    """The ids that each two hospitals both use, where they are taken for different patients."""
    real = [name for name, hospital in settings.hospitals.items() if not hospital.synthetic]
    named = images[images["hospital"].isin(real) & (images["patient_id"] != images["image"])]
    ids = {
        str(name): set(rows["patient_id"].map(plain)) for name, rows in named.groupby("hospital")
    }
    scheme = {name: hospital.shared_ids for name, hospital in settings.hospitals.items()}
    return {
        (first, second): both
        for first, second in combinations(ids, 2)
        if (both := ids[first] & ids[second]) and not (scheme[first] and scheme[second])
    }


def _unseen_levels(cases: pd.DataFrame, column: str) -> list[str]:
    values = cases[ATTRIBUTE + column]
    unseen = (~values.isin(values[cases["cohort"] == "train"])).sum()
    if not unseen or as_numbers(values, column) is not None:
        return []
    return [f"{unseen} cases have a value of the covariate {column} that no training case has."]


def _mostly_missing(cases: pd.DataFrame, column: str) -> list[str]:
    missing = (cases[ATTRIBUTE + column] == "").groupby(cases["hospital"]).mean()
    return [
        f"In {hospital}, most cases lack the covariate {column}. That weakens the clinical model "
        "there, and so flatters what the images add."
        for hospital in missing.index[missing > 0.5]
    ]


def case_devices(images: pd.DataFrame) -> pd.DataFrame:
    """A row for each case and each of its devices."""
    images = images.assign(device=pool_rare(images["device"], images["person"]))
    return images.drop_duplicates([*CASE, "device"])


def equipment(images: pd.DataFrame, classes: list[str]) -> pd.DataFrame:
    cases = case_devices(images)
    counts = pd.crosstab([cases["hospital"], cases["device"]], cases["label"])
    counts = counts.reindex(columns=classes, fill_value=0).rename_axis(columns=None)
    return counts.assign(cases=counts.sum(axis=1)).reset_index()


def audit(
    rows: pd.DataFrame,
    pairs: pd.DataFrame,
    cases: pd.DataFrame,
    settings: Cataloguing,
    sources: Sources,
) -> Audit:
    """The audit's findings, as counts and sentences that name no one."""
    images = used(rows)
    development, external = (
        images[(images["claimed_by"] == UNCLAIMED) == own] for own in (True, False)
    )
    sheets = {name: open_sheets(hospital, sources) for name, hospital in settings.hospitals.items()}
    warnings = [
        f"In development data the {column} alone predicts the label ({finding}), "
        f"so a model may learn the {column} and not the disease."
        for column in ("device", "hospital")
        if (finding := _predicts_label(development, column))
    ]
    for cohort, rows_of in [("development data", development), *external.groupby("cohort")]:
        if finding := _predicts_label(rows_of.assign(views=views_present(rows_of)), "views"):
            warnings.append(
                f"Which views a case has predicts its label in {cohort} ({finding}), so a model "
                "may gain from who was imaged how, and not from the disease."
            )
    by_image = (images["patient_id"] == images["image"]).groupby(images["hospital"]).all()
    for name, hospital in images.groupby("hospital"):
        if by_image[name]:
            warnings.append(
                f"{name} has no patient ids, so its split and intervals are by image, not by "
                "patient. One patient may then be in two cohorts, which flatters internal results."
            )
        if both := _labels_for_both_breasts(hospital, sheets[name], settings.target_columns):
            warnings.append(
                f"In {name}, {both} rows give their label to images of both breasts. "
                "Add a `side` column if the label belongs to one."
            )
    shared = _shared_ids(images, settings)
    warnings += [
        f"{len(ids)} patient ids occur in both {first} and {second}, and count as different "
        "patients. If they are the same women, results are flattered: give both hospitals the "
        "same `shared_ids`. If not, give each its own."
        for (first, second), ids in shared.items()
    ]
    if unknown := (rows["excluded"] == Reason.NOT_A_CLASS).sum():
        warnings.append(f"Rows left out because their label is not among the classes: {unknown}.")
    if turned := (images["doubt"] == Reason.TURNED).sum():
        warnings.append(
            f"{turned} images are {WORDING[Reason.TURNED]}. "
            "Look at their crops in `snakemake check`."
        )
    for column in settings.covariates:
        warnings += _unseen_levels(cases, column) + _mostly_missing(cases, column)
    as_drawn = images.query("cohort == 'train'") if settings.crop == "found" else images
    whole = (images["view"] == "US") & (images["region"].map(len) == 0)
    return {
        "exact_pairs": int(pairs["exact"].sum()),
        "near_pairs": int((~pairs["exact"]).sum()),
        "conflicting_pairs": int((pairs["first_label"] != pairs["second_label"]).sum()),
        "ids_in_two_hospitals": len(set[str]().union(*shared.values())),
        "uncropped_ultrasound": int(whole.sum()) if settings.crop != "lesion" else 0,
        "model_labelled": int(as_drawn["model_labelled"].sum()),
        "hospitals_without_ids": by_image.index[by_image].tolist(),
        "split_by_image": bool(by_image[development["hospital"].unique()].any()),
        "split_from_sheet": bool(development["split"].any()),
        "derived_subtypes": settings.uses_subtype
        and any(s.derives_subtype for s in sheets.values()),
        "inclusion_criteria": bool((rows["excluded"] == Reason.CRITERIA_UNMET).any()),
        "warnings": warnings,
        "equipment": equipment(images, settings.classes).to_dict("records"),
        "flow": case_flow(rows).to_dict("records"),
        "enrolment": enrolment(rows, list(settings.hospitals), settings.classes),
        "precision": expected_intervals(cases, settings.classes),
    }
