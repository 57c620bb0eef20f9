"""CLAIM 2024 and TRIPOD+AI, item by item: what this report answers, and what the authors must."""

import csv
from pathlib import Path

from lesionflow.report.blocks import Block, Paragraph, Table
from lesionflow.report.facts import Facts
from lesionflow.report.wording import TO_AUTHORS

# An item is answered in its `section`, if the report has it and the study meets `needs`.
ITEMS = Path(__file__).parents[1] / "templates" / "checklists.csv"


def _line(item: dict[str, str], headings: set[str], met: dict[str, bool]) -> list[str]:
    if item["section"] not in headings or not met[item["needs"]]:
        return [item["item"], item["topic"], "Left to the authors", ""]
    status = "Partly here" if item["authors add"] else "Answered here"
    return [item["item"], item["topic"], f"{status}: {item['section']}", item["authors add"]]


def checklists(facts: Facts, headings: set[str]) -> list[Block]:
    study, results = facts.study, facts.results
    met = {
        "": True,
        "external": bool(study.external_cohorts),
        "seeds": len(study.seeds) > 1,
        "temperature": bool(results["tuned"][results["headline"]]["temperature"]),
        "pooled": results["headline"] in results["pooled"],
    }
    with ITEMS.open(encoding="utf-8", newline="") as file:
        items = list(csv.DictReader(file))
    return [
        Paragraph(
            f"{TO_AUTHORS} copy the answers into the journal's own form, and check each against "
            "its wording.",
            "warning",
        ),
        Paragraph("The topics are paraphrased.", "finding"),
        *(
            Table(
                f"{name}, by item",
                ["Item", "Topic", "Status and section", "The authors add"],
                [_line(item, headings, met) for item in items if item["checklist"] == name],
            )
            for name in dict.fromkeys(item["checklist"] for item in items)
        ),
    ]
