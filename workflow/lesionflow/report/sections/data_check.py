"""The sentences and tables of the private check page. Some name patients."""

import pandas as pd

from lesionflow.cohorts.exclusions import used
from lesionflow.cohorts.summary import exclusion_list
from lesionflow.config.jobs import Cataloguing
from lesionflow.images.lesions import is_drawn
from lesionflow.report.blocks import Block, Table
from lesionflow.report.findings import without_ids
from lesionflow.report.layout import records
from lesionflow.report.names import Names
from lesionflow.report.sections.cases import enrolment_table, equipment, leakage_audit
from lesionflow.report.wording import PERCENTAGES, counted, metric_name, number
from lesionflow.schema.audit import Audit
from lesionflow.sheets.hospital import open_sheets
from lesionflow.sheets.subtypes import NAMES, read_markers
from lesionflow.sources import Sources

MOST_LINES = 500
READINGS = {True: "positive or high", False: "negative or low", None: "undecided"}


def _listed(caption: str, table: pd.DataFrame) -> Table:
    shown = f", of which the first {MOST_LINES} are shown" * (len(table) > MOST_LINES)
    caption += f": {counted(len(table), 'line')}{shown}"
    return records(caption, table[:MOST_LINES].to_dict("records"), [])


def _label_readings(rows: pd.DataFrame) -> Table:
    read = rows[rows["raw_label"] != ""].assign(
        label=lambda t: t["label"].replace("", "not a class")
    )
    table = read.groupby(["hospital", "raw_label", "label"]).size().reset_index()
    return _listed(
        "How each label was read",
        table.set_axis(["hospital", "as written", "read as", "entries"], axis=1),
    )


def _marker_readings(rows: pd.DataFrame, settings: Cataloguing, sources: Sources) -> Table:
    lines = []
    for name, images in rows[rows["included"]].groupby("hospital"):
        sheets = open_sheets(settings.hospitals[name], sources)
        if settings.uses_subtype and sheets.derives_subtype:
            table = sheets.marker_table(images)
            lines += [
                {
                    "hospital": name,
                    "marker": NAMES[marker],
                    "as written": text,
                    "read as": READINGS[reading],
                    "entries": (table[marker] == text).sum(),
                }
                for marker, readings in read_markers(table, settings.markers).items()
                for text, reading in sorted(readings.items())
            ]
    return _listed("How each marker was read", pd.DataFrame(lines))


def exclusions(rows: pd.DataFrame) -> list[Table]:
    """A patient who only lost a picture or a lesion is still in the study."""
    patient = ["hospital", "patient_id"]
    remains = pd.MultiIndex.from_frame(rows[patient]).isin(
        pd.MultiIndex.from_frame(used(rows)[patient])
    )
    is_known = rows["patient_id"] != ""
    groups = {
        "Patients who are excluded, with each of their images": is_known & ~remains,
        "Images and entries left out, of patients who stay in the study": is_known & remains,
        "Files and entries joined to no patient": ~is_known,
    }
    columns = ["hospital", "patient", "case", "reason"]
    return [
        _listed(caption, exclusion_list(rows[among]).set_axis(columns, axis=1))
        for caption, among in groups.items()
    ]


def _outline_counts(rows: pd.DataFrame) -> Table:
    images = used(rows).assign(outlined=is_drawn).query("cohort != ''")
    counts = images.groupby(["hospital", "cohort"])["outlined"].agg(["size", "sum"]).reset_index()
    counts.columns = ["hospital", "cohort", "images", "with a mask or box"]
    return records("Outlines", counts.to_dict("records") * bool(images["outlined"].any()), [])


def _unconfirmed_outlines(rows: pd.DataFrame) -> Table:
    images = used(rows).query("model_labelled")[["hospital", "patient_id", "image"]]
    caption = "Model-labelled outlines that no one has confirmed"
    return _listed(caption, images.rename(columns={"patient_id": "patient"}))


def expected_precision(audit: Audit, names: Names) -> Table:
    lines = [
        [
            names.cohort(row["cohort"]),
            row["positive_class"],
            metric_name(row["metric"]) + ", %" * (row["metric"] in PERCENTAGES),
            number(row["assumed"], row["metric"]),
            f"{number(row['ci_low'], row['metric'])} to {number(row['ci_high'], row['metric'])}",
        ]
        for row in audit["precision"]
    ]
    note = (
        "These follow from the numbers of patients alone; no model has been run. If an interval "
        "is too wide to answer your question, find more patients of the rarer class first."
    )
    columns = ["Cohort", "Class", "Measure", "If the result is", "Expect this 95% interval"]
    return Table("How precise the results will be", columns, lines, [note], first_value=3)


def check_blocks(
    rows: pd.DataFrame, audit: Audit, settings: Cataloguing, sources: Sources, names: Names
) -> list[Block]:
    tables = [
        enrolment_table(audit["enrolment"], without_ids(audit), names),
        expected_precision(audit, names),
        equipment(audit["equipment"], names),
        _label_readings(rows),
        _marker_readings(rows, settings, sources),
        _outline_counts(rows),
        _unconfirmed_outlines(rows),
        *exclusions(rows),
    ]
    return [*leakage_audit(audit, names), *(table for table in tables if table.rows)]
