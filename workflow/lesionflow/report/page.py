"""Assembles a study's report, and writes it as a page, a manuscript and a workbook."""

from pathlib import Path

from lesionflow.config.jobs import Description
from lesionflow.files import read_json, write_text
from lesionflow.report.blocks import Block, Heading, Paragraph, numbered
from lesionflow.report.canvas import FigureFolder
from lesionflow.report.facts import Facts, with_remote
from lesionflow.report.html import render
from lesionflow.report.manuscript import write_manuscript
from lesionflow.report.sections.added_value import added_value
from lesionflow.report.sections.analysis import analysis_methods
from lesionflow.report.sections.cases import cases, leakage_audit
from lesionflow.report.sections.checklists import checklists
from lesionflow.report.sections.finding import lesion_finding
from lesionflow.report.sections.heterogeneity import hospitals, subgroups
from lesionflow.report.sections.methods import data_methods, training_methods
from lesionflow.report.sections.performance import calibration_and_utility, models, performance
from lesionflow.report.sections.readers import readers
from lesionflow.report.sections.recalibration import recalibration
from lesionflow.report.sections.remote import remote_cohorts
from lesionflow.report.sections.summary import summary, title
from lesionflow.report.sections.training import learning_curve, training
from lesionflow.report.workbook import workbook_tables, write_workbook
from lesionflow.schema.versions import Version

RESULTS = {
    "Cases": cases,
    "Cohorts validated at their own hospitals": remote_cohorts,
    "Performance": performance,
    "Calibration and clinical utility": calibration_and_utility,
    "Local recalibration": recalibration,
    "Finding the lesion": lesion_finding,
    "Models and seeds": models,
    "Added value": added_value,
    "Readers": readers,
    "Between hospitals": hospitals,
    "Subgroups": subgroups,
    "Learning curve": learning_curve,
    "Training curves": training,
}


def report_blocks(facts: Facts, version: Version, folder: FigureFolder) -> list[Block]:
    blocks = [*summary(facts, version), Heading("Methods", 1)]
    blocks += [*data_methods(facts), *training_methods(facts), *analysis_methods(facts)]
    blocks.append(Heading("Results", 1))
    for heading, section in RESULTS.items():
        if contents := section(facts, folder):
            blocks += [Heading(heading), *contents]
    blocks += [
        Heading("Supplement", 1),
        Heading("Leakage audit"),
        *leakage_audit(facts.audit, facts.names),
        Paragraph(
            "This does not cover the cohorts that were validated at their own hospitals."
            * bool(facts.study.remote)
        ),
    ]
    headings = {block.text for block in blocks if isinstance(block, Heading)}
    return numbered([*blocks, Heading("Checklists"), *checklists(facts, headings)])


def write_report(
    settings: Description,
    version: Version,
    evaluation: Path,
    audit: Path,
    page: Path,
    manuscript: Path,
    workbook: Path,
    figures: Path,
) -> None:
    """Write a study's report, manuscript, workbook and figures."""
    results = read_json(evaluation)
    facts = Facts(settings.study, results, with_remote(read_json(audit), results))
    blocks = report_blocks(facts, version, FigureFolder(figures, settings.synthetic))
    write_workbook(workbook, workbook_tables(facts.results, facts.audit))
    write_manuscript(manuscript, title(facts), blocks)
    html = render("report.html.jinja", name=settings.name, title=title(facts), blocks=blocks)
    write_text(page, html)
    print(f"Wrote {page}")
