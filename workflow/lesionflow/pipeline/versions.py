"""Decides whether a finished result is a new version, and writes the report that names it."""

from datetime import datetime
from pathlib import Path

import yaml

from lesionflow.archive import VERSIONS, all_versions, kept_versions, with_siblings
from lesionflow.config.jobs import Description
from lesionflow.files import Json, digest, flatten, read_json, remove
from lesionflow.pipeline.keeping import OF_THE_FINDER, keep
from lesionflow.report.wording import estimate_text, overall
from lesionflow.schema.results import Results
from lesionflow.schema.runs import PartFingerprint
from lesionflow.schema.versions import Fingerprints, Version


def _headline(results: Results) -> str:
    model, cohort = results["headline"], results["cohorts"][0]
    rows = overall(results["tables"]["metrics"], model=model, cohort=cohort, metric="auc")
    return f"{model}, AUC {estimate_text(rows[0])} on {cohort}, {rows[0]['n']} cases"


def _differing(now: Json, before: Json) -> list[str]:
    return [key for key in now | before if now.get(key) != before.get(key)]


def _changes(now: Version, before: Version) -> list[str]:
    if not before["settings"]:
        return ["made anew after an upgrade"]
    members = [{name: part["members"] for name, part in v["parts"].items()} for v in (now, before)]
    cases = _differing(*members)
    pixels = [] if "development" in cases else _differing(now["parts"], before["parts"])
    data = [f"cases of {part}" for part in cases]
    data += [f"pixels of {part}" for part in pixels if part not in cases]
    details = {"data": data or ["exclusions or other columns"]}
    # A hospital that came or went is named once, not with each of its keys.
    shared = now["settings"].keys() & before["settings"].keys()
    details["settings"] = list(
        dict.fromkeys(
            key if key in shared else ".".join(key.split(".")[:2])
            for key in _differing(now["settings"], before["settings"])
        )
    )
    return [
        name + (f" ({', '.join(details[name])})" if name in details else "")
        for name in _differing(dict(now["fingerprints"]), dict(before["fingerprints"]))
    ]


def _lineage(study: Path, now: Version) -> list[Version]:
    """The study's versions, with those that it had under other names: they share weights."""
    found = [*all_versions(study), now]
    others = [all_versions(other) for other in study.parent.iterdir() if other != study]
    for _ in others:
        weights = {version["fingerprints"]["weights"] for version in found}
        related = [h for h in others if any(v["fingerprints"]["weights"] in weights for v in h)]
        found += [version for history in related for version in history if version not in found]
    return found


def _times_scored(now: Version, history: list[Version]) -> dict[str, int]:
    """A cohort is the same if it keeps its name or its source, whoever joins or leaves it."""
    return {
        cohort: len(
            {
                version["fingerprints"]["weights"]
                for version in history
                if cohort in version["external"] or source in version["external"].values()
            }
        )
        for cohort, source in now["external"].items()
    }


def next_version(
    study: Path,
    results: Results,
    data: str,
    external: dict[str, str],
    runs: list[str],
    parts: dict[str, PartFingerprint],
    settings: Json,
    date: datetime,
) -> Version:
    history = all_versions(study)
    hashed = {key: digest(value) for key, value in flatten(settings).items()}
    version = Version(
        number=history[-1]["number"] + 1 if history else 1,
        date=date.astimezone().isoformat(timespec="seconds"),
        fingerprints=Fingerprints(
            data=data,
            settings=digest(hashed),
            weights=digest(sorted(run["weights"] for run in results["runs"])),
            numbers=digest({**results, "runs": None}),  # less the times that epochs took
        ),
        changed=[],
        headline=_headline(results),
        external=external,
        times_scored={},
        runs=runs,
        parts=parts,
        settings=hashed,
    )
    version["changed"] = _changes(version, history[-1]) if history else []
    version["times_scored"] = _times_scored(version, _lineage(study, version))
    return version


def _drop_what_left_the_config(study: Path, runs: list[Path], has_finder: bool) -> None:
    """Seeds, models, folds and the finder. The store and the versions still have them."""
    current = {record.parent for record in runs}
    for folder in with_siblings(study):
        if any(folder in run.parents for run in current):
            dropped = set(folder.glob("runs/*/seed*")) - current
            dropped |= {folder / name for name in OF_THE_FINDER if not has_finder}
        else:
            dropped = set(folder.iterdir()) - {folder / "store"}
        for path in dropped:
            remove(path)


def report_and_keep(
    settings: Description,
    hospitals: Json,
    config: Json,
    evaluation: Path,
    audit: Path,
    fingerprints: list[Path],
    runs: list[Path],
    page: Path,
    manuscript: Path,
    workbook: Path,
    figures: Path,
) -> None:
    """One job does both, so that no report bears the number of a version that was not kept."""
    from lesionflow.report.page import write_report

    study, parts = page.parent, {path.stem: read_json(path) for path in fingerprints}
    results: Results = read_json(evaluation)
    version = next_version(
        study,
        results,
        data=digest(parts, read_json(audit)["flow"], results["characteristics"]),
        external={e.name: f"{e.hospital}/{e.device or ''}" for e in settings.study.external}
        | {entry.name: f"{entry.name}/" for entry in settings.study.remote},
        runs=[read_json(record)["key"] for record in runs],
        parts=parts,
        settings=settings.study.model_dump(mode="json") | {"hospitals": hospitals},
        date=datetime.now(),
    )
    same = [
        last
        for last in kept_versions(study)
        if (last["number"] + 1, last["fingerprints"])
        == (version["number"], version["fingerprints"])
    ]
    shown = same[0] if same else version
    write_report(settings, shown, evaluation, audit, page, manuscript, workbook, figures)
    _drop_what_left_the_config(study, runs, settings.study.finder is not None)
    if not same:
        siblings = sorted({record.parents[3] for record in runs} - {study})
        keep(study, siblings, version, yaml.safe_dump(config, sort_keys=False, allow_unicode=True))
        print(f"Kept as {study / VERSIONS / str(version['number'])}")
