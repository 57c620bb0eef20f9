"""Who was studied: enrolment, characteristics, equipment, and the audit of duplicates."""

import math
from collections.abc import Callable

from lesionflow.report.blocks import Block, Paragraph, Table
from lesionflow.report.canvas import FigureFolder
from lesionflow.report.facts import Facts
from lesionflow.report.flow import flow_diagram
from lesionflow.report.names import Names
from lesionflow.report.wording import capitalised, counted, listed, number, p_text, sentences
from lesionflow.schema.analyses import Characteristics, Contrast
from lesionflow.schema.audit import Audit, Enrolment

MOST_HOSPITALS_IN_A_DIAGRAM = 4


def _enrolled(hospital: Enrolment, names: Names) -> str:
    excluded, pictures = sum(r["cases"] for r in hospital["excluded"]), hospital["images_left_out"]
    kept = [f"{c['cases']:,} in {names.the_cohort(c['cohort'])}" for c in hospital["cohorts"]]
    return sentences(
        f"Of {counted(hospital['assessed']['cases'], 'case')} assessed from "
        f"{names.hospital(hospital['hospital'])}, {f'{excluded:,}' if excluded else 'none'} "
        f"{'was' if excluded <= 1 else 'were'} excluded, leaving {listed(kept or ['none'])}.",
        pictures and f"The cases that were kept lost {counted(pictures, 'image')}.",
        hospital["unattributed"]
        and f"Files or sheet entries of no known patient ({hospital['unattributed']:,}) "
        "are not counted.",
    )


def _contrast(contrast: Contrast) -> str:
    if math.isnan(contrast["smd"]) and math.isnan(contrast["p"]):
        return ""
    smd = number(contrast["smd"]) if math.isfinite(contrast["smd"]) else "undefined"
    return f"{smd} ({p_text(contrast['p'])})"


def _characteristics(
    caption: str, table: Characteristics, names: Names, naming: Callable[[str], str]
) -> Table:
    """Each column after the first is followed by its contrast with the first."""
    first, *others = map(naming, table["columns"])
    lines, previous = [], None
    for row in table["rows"]:
        contrasts = [_contrast(contrast) for contrast in row["contrasts"]] or [""] * len(others)
        variable = names.variable(row["variable"]) * (row["variable"] != previous)
        level = names.label(row["level"]) if row["variable"] == "Class" else row["level"]
        pairs = zip(row["cells"][1:], contrasts, strict=True)
        lines.append([variable, level, row["cells"][0], *(cell for pair in pairs for cell in pair)])
        previous = row["variable"]
    tests = {c["test"]: None for row in table["rows"] for c in row["contrasts"] if c["test"]}
    notes = sentences(
        "Counts are of cases, with their share of the column.",
        "Text shared by fewer than five patients is pooled.",
        f"SMD is the standardised difference from {first}; under 0.1 is commonly taken as small.",
        tests and f"Tests, uncorrected for their number: {listed(tests)}.",
    )
    columns = ["Characteristic", "", first, *(c for name in others for c in (name, "SMD (p)"))]
    return Table(caption, columns, lines, [notes], first_value=3, group=2)


def equipment(audit: Audit, names: Names) -> Table:
    rows = [[str(value) for value in row.values()] for row in audit["equipment"]]
    classes = [capitalised(names.label(name)) for name in list(audit["equipment"][0])[2:-1]]
    return Table(
        "Cases by hospital and device",
        ["Hospital", "Device", *classes, "All"],
        [[names.hospital(hospital), *rest] for hospital, *rest in rows],
        ["A case counts under each device that imaged it."],
        first_value=2,
    )


def cases(facts: Facts, folder: FigureFolder) -> list[Block]:
    names, results, most = facts.names, facts.results, MOST_HOSPITALS_IN_A_DIAGRAM
    enrolment = facts.audit["enrolment"]
    caption = sentences(
        "Flow of enrolment. A patient counts as excluded only if none of her cases is left.",
        facts.audit["split_by_image"] and "Without patient ids, each image counts as a patient.",
    )
    return [
        Paragraph(sentences(*(_enrolled(hospital, names) for hospital in enrolment)), "finding"),
        *(
            folder.save(
                "flow" + f"-{start // most + 1}" * bool(start),
                caption,
                flow_diagram(enrolment[start : start + most], names),
            )
            for start in range(0, len(enrolment), most)
        ),
        _characteristics(
            "Characteristics by cohort", results["characteristics"], names, names.cohort
        ),
        *(
            _characteristics(
                f"Characteristics by class in {names.the_cohort(cohort)}", table, names, names.label
            )
            for cohort, table in results["characteristics_by_class"].items()
            if any(row["contrasts"] for row in table["rows"])
        ),
        equipment(facts.audit, names),
    ]


def leakage_audit(audit: Audit) -> list[Block]:
    exact, near, uncropped = (
        audit["exact_pairs"],
        audit["near_pairs"],
        audit["uncropped_ultrasound"],
    )
    found = (
        f"{counted(exact, 'pair')} of identical pictures and {counted(near, 'pair')} of "
        f"near-duplicates, {audit['conflicting_pairs']} of them with conflicting labels. In "
        "development data, duplicates share a cohort, and those with conflicting labels are "
        "excluded. An external case that duplicates a development case is excluded"
        if exact or near
        else "no identical or nearly identical pictures"
    )
    text = sentences(
        f"Between different patient ids the audit found {found}.",
        uncropped
        and f"In {counted(uncropped, 'ultrasound image')} no tissue region was marked to crop to, "
        "so any burned-in banner remains.",
    )
    return [Paragraph(text), *(Paragraph(warning, "warning") for warning in audit["warnings"])]
