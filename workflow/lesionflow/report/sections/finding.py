"""How the finder was made, and how its crops compare with drawn ones."""

from lesionflow.catalog import MODALITY, architecture
from lesionflow.report.blocks import Block, Paragraph, Table
from lesionflow.report.canvas import FigureFolder
from lesionflow.report.facts import Facts
from lesionflow.report.wording import (
    counted,
    difference_in_prose,
    estimate_text,
    in_prose,
    interval,
    number,
    p_text,
    pick,
    sentences,
)
from lesionflow.schema.results import Finding

AS_PERCENTAGE = "accuracy"
AGREEMENT = (
    "Dice is the overlap of the found and the drawn outline, from 0 for none to 1 for a perfect "
    "match; a drawn box has none. Corrections of the finder's own outlines do not count as drawn. "
    "A lesion counts as found if the two boxes share half or more of "
    "the area that they cover together. Brackets hold 95% confidence intervals: patient bootstrap "
    "(Dice) and Wilson (found)."
)
CROPS = (
    "The same model scored both, on the cases in which a person outlined every picture. "
    "All other results in this report use found crops."
)


def finder_methods(facts: Facts) -> str:
    finder, finding = facts.study.finder, facts.results["finding"]
    if not (finder and finding):
        return ""
    training = finder.training
    return sentences(
        f"Lesions were located by a segmentation network (backbone "
        f"{architecture(finder.model).backbone}, {training.image_size} pixels), trained from "
        f"{'pretrained' if training.pretrained else 'random'} weights for "
        f"{counted(training.epochs, 'epoch')} on the outlines or boxes of "
        f"{counted(finding['trained_on'], 'training image')}, with cross-entropy and Dice loss.",
        "It looked at the whole image, and then again more closely around what it had found.",
        "It placed the crop of every scored image, whether or not one was drawn, and of the "
        "training images that had none.",
        finder.windows > 1
        and f"Each image gave {finder.windows} crops of rising width, the first around the lesion: "
        "one was picked at random in each epoch, and a case's score is the mean over all.",
        "MG" in map(MODALITY.get, facts.study.views)
        and "The makers of lesionflow have tested this finder on mammograms only with phantoms.",
    )


def _sentence(facts: Facts, finding: Finding, cohort: str) -> str:
    where = facts.names.the_cohort(cohort)
    [row] = pick(finding["cohorts"], cohort=cohort)
    if not row["drawn"]:
        return (
            f"No image of {where} was outlined independently of the finder, "
            "so it could not be checked there."
        )
    return sentences(
        f"In {where}, the finder found {in_prose(row['found'], AS_PERCENTAGE)} of "
        f"{counted(row['drawn'], 'drawn lesion')}.",
        *(
            f"On its {counted(crops['n'], 'outlined case')}, "
            f"drawn crops would change the AUC of {facts.headline} by {difference_in_prose(crops)}."
            for crops in pick(finding["crops"], cohort=cohort, model=facts.results["headline"])
        ),
    )


def lesion_finding(facts: Facts, _: FigureFolder) -> list[Block]:
    if not (finding := facts.results["finding"]):
        return []
    names, local = facts.names, [c for c in facts.held_out if c not in facts.results["remote"]]
    agreement = [
        [
            names.cohort(row["cohort"]),
            str(row["pictures"]),
            str(row["drawn"]),
            estimate_text(row["dice"]),
            interval(found["value"], found["ci_low"], found["ci_high"], AS_PERCENTAGE),
        ]
        for row in finding["cohorts"]
        if row["drawn"] and (found := row["found"])
    ]
    crops = [
        [
            names.cohort(row["cohort"]),
            names.model(row["model"]),
            str(row["n"]),
            number(row["drawn_auc"]),
            number(row["found_auc"]),
            interval(row["difference"], row["ci_low"], row["ci_high"]),
            p_text(row["p"]),
        ]
        for row in finding["crops"]
    ]
    counts = ["Cohort", "Images", "Drawn", "Dice", "Found, %"]
    areas = ["Cohort", "Model", "Cases", "AUC, drawn", "AUC, found", "Difference", "p"]
    return [
        Paragraph(sentences(*(_sentence(facts, finding, cohort) for cohort in local)), "finding"),
        Table("Found against drawn lesions", counts, agreement, [AGREEMENT], first_value=1),
        Table("Drawn against found crops", areas, crops, [CROPS], first_value=2),
    ]
