"""Who was studied: enrolment, characteristics, equipment, and the audit of duplicates."""

import math

from lesionflow.report.blocks import Block, Paragraph, Table
from lesionflow.report.canvas import FigureFolder
from lesionflow.report.facts import Facts
from lesionflow.report.findings import images_are_counted, named_warnings, without_ids
from lesionflow.report.flow import flow_diagram
from lesionflow.report.names import Names
from lesionflow.report.wording import (
    capitalised,
    counted,
    listed,
    number,
    p_text,
    plainly,
    sentences,
)
from lesionflow.schema.analyses import Characteristic, Characteristics, Contrast
from lesionflow.schema.audit import Audit, Enrolment

MOST_HOSPITALS_IN_A_DIAGRAM = 4
WITHHELD = "a few cases whose number is withheld for privacy"


def _enrolled(hospital: Enrolment, names: Names) -> str:
    excluded, pictures = sum(r["cases"] for r in hospital["excluded"]), hospital["images_left_out"]
    kept = [f"{c['cases']:,} in {names.the_cohort(c['cohort'])}" for c in hospital["cohorts"]]
    name, left = names.hospital(hospital["hospital"]), listed(kept or ["none"])
    outcome = (
        f"Of {counted(hospital['assessed']['cases'], 'case')} assessed from {name}, "
        f"{f'{excluded:,}' if excluded else 'none'} {'was' if excluded <= 1 else 'were'} excluded"
    )
    if hospital["withholds_exclusions"]:
        outcome = (
            f"From {name}, {f'{excluded:,} cases and ' * bool(excluded)}{WITHHELD} were excluded"
        )
    return sentences(
        f"{outcome}, leaving {left}.",
        pictures
        and f"Of these cases' images, {pictures:,} {'was' if pictures == 1 else 'were'} not used.",
        hospital["unattributed"]
        and f"Files or sheet entries joined to no patient ({hospital['unattributed']:,}) "
        "are not counted.",
    )


def _contrast(contrast: Contrast) -> str:
    if math.isnan(contrast["smd"]) and math.isnan(contrast["p"]):
        return ""
    smd = number(contrast["smd"]) if math.isfinite(contrast["smd"]) else "undefined"
    return f"{smd} ({p_text(contrast['p'])})"


def informative(rows: list[Characteristic]) -> list[Characteristic]:
    """Without the rows that say only that nothing is known."""
    rows = [row for row in rows if set(row["cells"]) != {"too few"}]
    known = {row["variable"] for row in rows if row["level"] != "missing"}
    return [row for row in rows if row["variable"] in known]


def _characteristics(facts: Facts, table: Characteristics, cohort: str = "") -> Table:
    """Each column after the first is followed by its contrast with the first.

    The columns are the cohorts, or the classes of one `cohort`.
    """
    names, rows = facts.names, informative(table["rows"])
    naming = names.label if cohort else names.cohort
    by_image = without_ids(facts.audit, [cohort] if cohort else table["columns"])
    first, *others = map(naming, table["columns"])
    lines, previous = [], None
    for row in rows:
        contrasts = [_contrast(contrast) for contrast in row["contrasts"]] or [""] * len(others)
        variable = names.variable(row["variable"]) * (row["variable"] != previous)
        if by_image and variable == "Patients":
            variable = "Patients or images"
        level = names.label(row["level"]) if row["variable"] == "Class" else row["level"]
        pairs = zip(row["cells"][1:], contrasts, strict=True)
        lines.append([variable, level, row["cells"][0], *(cell for pair in pairs for cell in pair)])
        previous = row["variable"]
    tests = {c["test"]: None for row in rows for c in row["contrasts"] if c["test"]}
    notes = sentences(
        "Counts are of cases, with their share of the column.",
        images_are_counted(by_image, names),
        cohort and "A patient with cases of several classes counts under each.",
        "For privacy, categories of fewer than five patients are merged.",
        f"SMD is the standardised difference from {first}; under 0.1 is commonly taken as small.",
        tests and f"Tests, uncorrected for their number: {plainly('; '.join(tests))}.",
    )
    columns = ["Characteristic", "", first, *(c for name in others for c in (name, "SMD (p)"))]
    by = f"class in {names.the_cohort(cohort)}" if cohort else "cohort"
    return Table(f"Characteristics by {by}", columns, lines, [notes], first_value=3, group=2)


def enrolment_table(enrolment: list[Enrolment], by_image: list[str], names: Names) -> Table:
    lines = [
        [
            names.hospital(hospital["hospital"]),
            what,
            f"{count['patients']:,}",
            f"{count['cases']:,}",
        ]
        for hospital in enrolment
        for what, count in [
            ("Assessed", hospital["assessed"]),
            *((f"Excluded: {row['reason']}", row) for row in hospital["excluded"]),
            *((names.cohort(row["cohort"]), row) for row in hospital["cohorts"]),
        ]
    ]
    note = sentences(
        "A patient counts as excluded only if none of her cases is left.",
        any(hospital["withholds_exclusions"] for hospital in enrolment)
        and f"Also assessed and excluded were {WITHHELD}.",
        images_are_counted(by_image, names),
    )
    return Table("Enrolment", ["Hospital", "", "Patients", "Cases"], lines, [note], first_value=2)


def equipment(devices: list[dict[str, str | int]], names: Names) -> Table:
    rows = [[str(value) for value in row.values()] for row in devices]
    classes = [capitalised(names.label(name)) for row in devices[:1] for name in list(row)[2:-1]]
    return Table(
        "Cases by hospital and device",
        ["Hospital", "Device", *classes, "All"],
        [[names.hospital(hospital), *rest] for hospital, *rest in rows],
        ["A case counts under each device that imaged it."],
        first_value=2,
    )


def cases(facts: Facts, folder: FigureFolder) -> list[Block]:
    names, results, most = facts.names, facts.results, MOST_HOSPITALS_IN_A_DIAGRAM
    enrolment, by_image = facts.audit["enrolment"], without_ids(facts.audit)
    caption = sentences(
        "Flow of enrolment. A patient counts as excluded only if none of her cases is left.",
        images_are_counted(by_image, names),
    )
    return [
        Paragraph(sentences(*(_enrolled(hospital, names) for hospital in enrolment)), "finding"),
        *(
            folder.save(
                "flow" + f"-{start // most + 1}" * bool(start),
                caption,
                flow_diagram(enrolment[start : start + most], names, by_image),
            )
            for start in range(0, len(enrolment), most)
        ),
        _characteristics(facts, results["characteristics"]),
        *(
            _characteristics(facts, table, cohort)
            for cohort, table in results["characteristics_by_class"].items()
            if any(row["contrasts"] for row in informative(table["rows"]))
        ),
        equipment(facts.audit["equipment"], names),
    ]


def leakage_audit(audit: Audit, names: Names) -> list[Block]:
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
    by_image = without_ids(audit)
    text = sentences(
        f"Between different patients{' or images' * bool(by_image)} the audit found {found}.",
        images_are_counted(by_image, names),
        uncropped
        and f"In {counted(uncropped, 'ultrasound image')} no tissue region was marked to crop to, "
        "so any burned-in banner remains.",
    )
    return [
        Paragraph(text),
        *(Paragraph(warning, "warning") for warning in named_warnings(audit, names)),
    ]
