"""The last lines of a call that succeeded: what each study found, and where to read on."""

from collections.abc import Collection, Iterable

from lesionflow.archive import STUDIES, kept_versions, version_folder
from lesionflow.files import read_json


def closing_lines(studies: Iterable[str], up_to_date: Collection[tuple[str, str]]) -> list[str]:
    """`up_to_date` holds the rule and study of each job that the call asked for."""
    lines = []
    for name in studies:
        study = STUDIES.absolute() / name
        if ("report", name) in up_to_date and (versions := kept_versions(study)):
            results = read_json(version_folder(study, versions[-1]) / "evaluation.json")
            data = " (synthetic data)" if results["synthetic"] else ""
            lines += [f"{name}{data}: {versions[-1]['headline']}", f"  {study / 'report.html'}"]
        elif ("check_page", name) in up_to_date:
            lines += [f"{name}: look over its cases in", f"  {study / 'private/check.html'}"]
    return lines
