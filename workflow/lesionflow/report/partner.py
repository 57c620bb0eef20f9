"""The report of `lesionflow validate`. It is made from `validation.json` alone, and shows it."""

from pathlib import Path

from lesionflow.config.protocol import Protocol
from lesionflow.files import write_text
from lesionflow.report.blocks import Block, Heading, Paragraph, numbered
from lesionflow.report.canvas import FigureFolder
from lesionflow.report.facts import Scores
from lesionflow.report.html import render
from lesionflow.report.layout import estimates, without_class_aucs
from lesionflow.report.sections.cases import enrolment_table, equipment
from lesionflow.report.sections.heterogeneity import subgroups
from lesionflow.report.sections.performance import calibration_and_utility, performance
from lesionflow.report.sections.recalibration import METHOD, recalibration
from lesionflow.report.sections.remote import CURVES, described, unfamiliar, withheld
from lesionflow.report.sections.summary import MEASURES, result_in
from lesionflow.report.wording import overall, sentences
from lesionflow.schema.validation import PARTNER, Validation

SECTIONS = {
    "Performance": performance,
    "Calibration and clinical utility": calibration_and_utility,
    "Local recalibration": recalibration,
    "Subgroups": subgroups,
}
PROMISE = (
    "This page is made from validation.json alone, and ends with that file's whole text. It holds "
    "no id, date, path, picture or single patient's score. It describes no class, subgroup, device "
    "or exclusion of fewer than five patients. A count of wrong calls can be smaller, as it "
    "follows from the sensitivity. Names of devices and levels are as your sheets spell them, so "
    "check that none holds a person's name, a date or a serial number."
)


def write_partner_report(protocol: Protocol, file: Validation, text: str, folder: Path) -> str:
    """Returns the main result, as a sentence."""
    model, cohort, tables = file["model"], file["cohort"], file["tables"]
    facts = Scores(
        protocol,
        {
            "classes": protocol.target.names,
            "cohorts": [PARTNER],
            "headline": model,
            "tables": {**tables, "seed_metrics": [], "comparisons": []},
            "curves": {PARTNER: {model: file["curves"][model]}},
            "interactions": file["interactions"],
        },
    )
    names, result = facts.names, result_in(facts, PARTNER)
    rows = without_class_aucs(overall(tables["metrics"] + tables["derived_metrics"]))
    notes = [facts.calls_note, MEASURES.format(", and NPV the negative one" * facts.is_binary)]
    blocks: list[Block] = [
        Paragraph(result, "lead"),
        unfamiliar(cohort, "this hospital"),
        Paragraph(sentences(PROMISE, CURVES)),
        Paragraph(f"The model's hash is {file['weights_sha256']}.", "note"),
        estimates("Performance", rows, ["model", "n"], names, notes),
        Heading("Cases"),
        Paragraph(withheld(cohort, names)),
        enrolment_table([cohort["enrolment"]], [PARTNER] * (not cohort["has_patient_ids"]), names),
        described(cohort, names),
        equipment(cohort["equipment"], names),
    ]
    figures = FigureFolder(folder / "figures", synthetic=False)
    for heading, section in SECTIONS.items():
        if contents := section(facts, figures):
            method = [Paragraph(METHOD)] * (section is recalibration)
            blocks += [Heading(heading), *method, *contents]
    title = f"Validation of {facts.headline}"
    page = render("report.html.jinja", name=model, title=title, blocks=numbered(blocks), file=text)
    write_text(folder / "report.html", page)
    return result
