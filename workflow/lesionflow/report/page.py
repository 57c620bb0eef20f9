"""Assembles report.html. It sees only aggregates, so it cannot show a patient."""

from pathlib import Path

from lesionflow.catalog import architecture
from lesionflow.config.jobs import Description
from lesionflow.config.study import CROSS_VALIDATION, Study
from lesionflow.files import Json, read_json, write_text
from lesionflow.report.canvas import Album, Picture
from lesionflow.report.figures import (
    calibration,
    confusion,
    decision,
    forest,
    readers_roc,
    roc,
    training_curves,
)
from lesionflow.report.html import render
from lesionflow.report.layout import Table, estimates
from lesionflow.report.tables import (
    calibration_table,
    characteristics,
    class_aucs,
    comparisons,
    counts,
    derived,
    operating_points,
    performance,
    seeds,
    subgroups,
)
from lesionflow.report.wording import calls_note, cohort_name, estimate_text, overall, pick
from lesionflow.report.workbook import workbook_tables, write_workbook

Block = Table | Picture | str


def _opening(results: Json, study: Study) -> str:
    model, findings = results["headline"], []
    independent = [cohort for cohort in results["cohorts"] if cohort != "validation"]
    for cohort in independent or ["validation"]:
        [row] = overall(results["tables"]["metrics"], cohort=cohort, model=model, metric="auc")
        findings.append(f"{estimate_text(row)} on {cohort_name(cohort)}, {row['n']} cases")
    kind = "an AUC" if len(results["classes"]) == 2 else "a macro AUC"
    sentence = f"{model} reached {kind} (95% interval) of {'; and '.join(findings)}."
    if not independent:
        return (
            "There is no independent estimate of performance: this study has neither test nor "
            f"external cases. {sentence} That cohort chose the epoch and the seed, "
            "so the figure is optimistic."
        )
    return sentence + ("" if study.external else " There is no external cohort.")


def _comparison(results: Json, study: Study, note: str) -> list[Block]:
    caveats = [
        f"{m} {architecture(m).caveat}."
        for m in study.models
        if architecture(m).caveat and study.training.pretrained
    ]
    blocks: list[Block] = [
        performance(results, cohort, [note]) for cohort in results["cohorts"][1:]
    ]
    blocks += [*caveats, class_aucs(results)]
    held_out = [c for c in results["cohorts"] if c not in ("validation", CROSS_VALIDATION)]
    family = "every pair of models on this cohort (tables.xlsx lists them all)"
    for cohort in held_out or ["validation"]:
        rows = pick(results["tables"]["comparisons"], cohort=cohort, first=results["headline"])
        caption = f"Paired differences on {cohort_name(cohort)}"
        blocks.append(comparisons(caption, rows, "seeds", family))
    return [*blocks, seeds(results), derived(results, [note]), operating_points(results)]


def _curves(results: Json, album: Album) -> list[Block]:
    shown = (
        "each selected run"
        if len(results["classes"]) == 2
        else f"{results['headline']}, each class against the rest"
    )
    return [
        album.save("roc", f"ROC curves of {shown}.", roc(results)),
        album.save(
            "calibration",
            f"Calibration of {shown}, in bins of equal size, before temperature scaling.",
            calibration(results),
        ),
        calibration_table(results),
        album.save("decision", f"Decision curves of {shown}.", decision(results)),
    ]


def _confusion(results: Json, album: Album) -> list[Block]:
    matrices = {
        f"{model}\n{cohort_name(cohort)}": curves["confusion"]
        for cohort, models in results["curves"].items()
        for model, curves in models.items()
        if model == results["headline"] or cohort == results["cohorts"][0]
    }
    caption = "Confusion matrices: cases, and their share of the true class."
    return [album.save("confusion", caption, confusion(matrices, results["classes"]))]


def _subgroups(results: Json, album: Album, note: str) -> list[Block]:
    blocks: list[Block] = []
    for cohort in results["cohorts"]:
        rows = pick(
            results["tables"]["metrics"],
            cohort=cohort,
            model=results["headline"],
            metric="auc",
            operating_point="default",
        )
        if len(rows) > 1:
            if cohort != "validation" or len(results["cohorts"]) == 1:
                blocks.append(
                    album.save(
                        f"subgroups-{cohort}",
                        "AUC by subgroup. The dotted line is the whole cohort's.",
                        forest(rows),
                    )
                )
            blocks.append(subgroups(results, cohort, [note]))
    return blocks


def _reading_summary(study: Json, cohort: str) -> str:
    text = f"On {cohort_name(cohort)}, {study['cases']} cases were read by every reader."
    if study["left_out"]:
        text += f" {study['left_out']} other entries of the readers' sheet were left out,"
        text += " as not read by all or not test or external cases."
    if study["kappa"]:
        text += (
            f" Fleiss' kappa was {estimate_text(study['kappa'])}, "
            "with a patient-bootstrap interval."
            f" The panel is the majority vote; its {study['ties']} ties went to the most"
            " experienced reader among those who voted for a tied class, "
            "then to the first by name."
        )
    if years := study["experience"]:
        text += " Years of experience: " + "; ".join(f"{k}, {v:g}" for k, v in years.items()) + "."
    return text


def _readers(results: Json, album: Album, note: str) -> list[Block]:
    blocks: list[Block] = []
    for cohort, study in results["readers"].items():
        rows = [row for row in study["metrics"] if not row["metric"].startswith("auc_")]
        blocks += [
            _reading_summary(study, cohort),
            estimates(
                "Readers and models on the cases read", rows, {"model": "Reader or model"}, [note]
            ),
            comparisons(
                "Models against readers",
                study["comparisons"],
                "readers",
                "each model's comparisons",
            ),
            album.save(
                f"readers-confusion-{cohort}",
                "Confusion matrices on the cases read.",
                confusion(study["confusion"], results["classes"]),
            ),
        ]
        if len(results["classes"]) == 2:
            blocks.append(
                album.save(
                    f"readers-roc-{cohort}",
                    "Models against readers. Points are readers' calls.",
                    readers_roc(study, cohort),
                )
            )
    return blocks


def write_report(
    settings: Description, evaluation: Path, audit: Path, page: Path, workbook: Path, figures: Path
) -> None:
    """Write a study's report, figures and workbook."""
    study, results, findings = settings.study, read_json(evaluation), read_json(audit)
    album = Album(figures, settings.synthetic)
    note = calls_note(results["classes"], study.evaluation.threshold)
    curves = training_curves(results["runs"], study.training.select_by)
    flow, equipment = counts(findings)
    sections: dict[str, list[Block]] = {
        "Cases": [flow, characteristics(results), equipment],
        "Model comparison": _comparison(results, study, note),
        "Discrimination and calibration": _curves(results, album),
        "Confusion matrices": _confusion(results, album),
        "Subgroups": _subgroups(results, album, note),
        "Readers": _readers(results, album, note),
        "Training": [
            album.save(
                "training",
                "Training curves of each selected run, with training scored on its own batches.",
                curves,
            )
        ],
    }
    html = render(
        "report.html.jinja",
        name=settings.name,
        study=study,
        results=results,
        audit=findings,
        opening=_opening(results, study),
        headline=performance(results, results["cohorts"][0], [note]),
        sections={title: blocks for title, blocks in sections.items() if blocks},
        backbones={model: architecture(model).backbone for model in study.models},
        stored_size=study.training.stored_size,
    )
    write_workbook(workbook, workbook_tables(results, findings))
    write_text(page, html)
    print(f"Wrote {page}")
