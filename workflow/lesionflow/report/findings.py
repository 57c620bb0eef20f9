"""What the audit tells a report, with hospitals named as readers see them."""

import re

from lesionflow.report.names import Names
from lesionflow.report.wording import listed
from lesionflow.schema.audit import Audit


def without_ids(audit: Audit, cohorts: list[str] | None = None) -> list[str]:
    """The hospitals that have no patient ids: all, or those that supply one of `cohorts`."""
    return [
        entry["hospital"]
        for entry in audit["enrolment"]
        if entry["hospital"] in audit["hospitals_without_ids"]
        and (cohorts is None or any(c["cohort"] in cohorts for c in entry["cohorts"]))
    ]


def images_are_counted(hospitals: list[str], names: Names) -> str:
    if not hospitals:
        return ""
    return (
        f"{listed(map(names.hospital, hospitals))} gave no patient ids, so images are counted "
        "there in place of patients."
    )


def named_warnings(audit: Audit, names: Names) -> list[str]:
    """A key is replaced only where a warning puts a hospital, as it may be a common word."""
    keys = "|".join(re.escape(entry["hospital"]) for entry in audit["enrolment"])
    hospital = re.compile(f"(^|^In |occur in both | and )({keys})(?= has no | and |, )")
    return [hospital.sub(lambda m: m[1] + names.hospital(m[2]), w) for w in audit["warnings"]]
