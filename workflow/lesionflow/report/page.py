"""Assembles report.html. It sees only aggregates, so it cannot show a patient."""

from pathlib import Path

from lesionflow.catalog import architecture
from lesionflow.config.jobs import Description
from lesionflow.config.study import CROSS_VALIDATION, Study
from lesionflow.files import read_json, write_text
from lesionflow.report.canvas import FigureFolder, Picture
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
from lesionflow.report.summaries import opening, reading_summary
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
from lesionflow.report.wording import calls_note, cohort_name, pick
from lesionflow.report.workbook import workbook_tables, write_workbook
from lesionflow.schema.results import Results
from lesionflow.schema.versions import Version

Block = Table | Picture | str


def _comparison(results: Results, study: Study, note: str) -> list[Block]:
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


def _curves(results: Results, folder: FigureFolder) -> list[Block]:
    shown = (
        "each selected run"
        if len(results["classes"]) == 2
        else f"{results['headline']}, each class against the rest"
    )
    return [
        folder.save("roc", f"ROC curves of {shown}.", roc(results)),
        folder.save(
            "calibration",
            f"Calibration of {shown}, in bins of equal size, before temperature scaling.",
            calibration(results),
        ),
        calibration_table(results),
        folder.save("decision", f"Decision curves of {shown}.", decision(results)),
    ]


def _confusion(results: Results, folder: FigureFolder) -> list[Block]:
    matrices = {
        f"{model}\n{cohort_name(cohort)}": curves["confusion"]
        for cohort, models in results["curves"].items()
        for model, curves in models.items()
        if model == results["headline"] or cohort == results["cohorts"][0]
    }
    caption = "Confusion matrices: cases, and their share of the true class."
    return [folder.save("confusion", caption, confusion(matrices, results["classes"]))]


def _subgroups(results: Results, folder: FigureFolder, note: str) -> list[Block]:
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
                    folder.save(
                        f"subgroups-{cohort}",
                        "AUC by subgroup. The dotted line is the whole cohort's.",
                        forest(rows),
                    )
                )
            blocks.append(subgroups(results, cohort, [note]))
    return blocks


def _readers(results: Results, folder: FigureFolder, note: str) -> list[Block]:
    blocks: list[Block] = []
    for cohort, study in results["readers"].items():
        rows = [row for row in study["metrics"] if not row["metric"].startswith("auc_")]
        blocks += [
            reading_summary(study, cohort),
            estimates(
                "Readers and models on the cases read", rows, {"model": "Reader or model"}, [note]
            ),
            comparisons(
                "Models against readers",
                study["comparisons"],
                "readers",
                "each model's comparisons",
            ),
            folder.save(
                f"readers-confusion-{cohort}",
                "Confusion matrices on the cases read.",
                confusion(study["confusion"], results["classes"]),
            ),
        ]
        if len(results["classes"]) == 2:
            blocks.append(
                folder.save(
                    f"readers-roc-{cohort}",
                    "Models against readers. Points are readers' calls.",
                    readers_roc(study, cohort),
                )
            )
    return blocks


def write_report(
    settings: Description,
    version: Version,
    evaluation: Path,
    audit: Path,
    page: Path,
    workbook: Path,
    figures: Path,
) -> None:
    """Write a study's report, figures and workbook."""
    results: Results = read_json(evaluation)
    study, findings = settings.study, read_json(audit)
    folder = FigureFolder(figures, settings.synthetic)
    note = calls_note(results["classes"], study.evaluation.threshold)
    curves = training_curves(results["runs"], study.training.select_by)
    flow, equipment = counts(findings)
    sections: dict[str, list[Block]] = {
        "Cases": [flow, characteristics(results), equipment],
        "Model comparison": _comparison(results, study, note),
        "Discrimination and calibration": _curves(results, folder),
        "Confusion matrices": _confusion(results, folder),
        "Subgroups": _subgroups(results, folder, note),
        "Readers": _readers(results, folder, note),
        "Training": [
            folder.save(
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
        study_version=version,
        results=results,
        audit=findings,
        opening=opening(results, study),
        headline=performance(results, results["cohorts"][0], [note]),
        sections={title: blocks for title, blocks in sections.items() if blocks},
        backbones={model: architecture(model).backbone for model in study.models},
        stored_size=study.training.stored_size,
    )
    write_workbook(workbook, workbook_tables(results, findings))
    write_text(page, html)
    print(f"Wrote {page}")
