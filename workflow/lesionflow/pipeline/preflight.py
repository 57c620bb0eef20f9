"""Checks the config against the sheets and files before any job starts.

Without opening an image it rehearses eligibility and the split, through the code that the rules
run. What only DICOM headers can tell is checked by `split` and `admit`, still before training.
"""

import os
from difflib import get_close_matches
from functools import partial

import pandas as pd

from lesionflow.catalog import CASE
from lesionflow.cohorts.attributes import attributes, require_columns
from lesionflow.cohorts.cases import CaseRules, check_rows
from lesionflow.cohorts.eligibility import UNCLAIMED, claim_cases, part_rows
from lesionflow.cohorts.exclusions import used
from lesionflow.cohorts.reads import match_reads
from lesionflow.cohorts.splitting import assign_cohorts
from lesionflow.config.base import plain_header
from lesionflow.config.hospital import IMAGE_COLUMNS
from lesionflow.config.jobs import MARKER_COLUMNS, Cataloguing, Eligibility, Splitting
from lesionflow.config.root import Config
from lesionflow.config.study import Study
from lesionflow.errors import Problems, UserError, refuse
from lesionflow.files import Json
from lesionflow.images.index import build_index
from lesionflow.images.inspection import Files, inspect_header
from lesionflow.images.pictures import SUFFIXES, BadImage, bad_picture, read_picture
from lesionflow.pipeline.held_out import phantom_devices, scanned_devices
from lesionflow.schema.reasons import Reason, mark
from lesionflow.sheets.calls import call_rows
from lesionflow.sheets.hospital import HospitalSheets, open_sheets
from lesionflow.sources import Sources

MOST_FILES_DECODED = 500


def _find_missing(files: list[Files]) -> list[Json]:
    return [
        bad_picture(path, "does not exist") if path and not os.path.isfile(path) else {}
        for path, *_ in files
    ]


def _with_damaged_files(images: pd.DataFrame) -> pd.DataFrame:
    def damage(path: str, frame: str) -> str | None:
        try:
            read_picture(path, frame)
        except BadImage as error:
            return f"{path} {error}"
        return None

    rows = used(images).query("problem == ''")[:MOST_FILES_DECODED]
    found = pd.Series(map(damage, rows["path"], rows["frame"]), rows.index, str)
    found = found.reindex(images.index)
    return mark(images, "problem", found.notna(), Reason.BAD_PICTURE, found)


def _rehearse_cases(
    index: pd.DataFrame, sheets: HospitalSheets, settings: Eligibility
) -> pd.DataFrame | None:
    if not _needs_headers(index):
        return claim_cases(index, sheets, settings)
    check_rows(index, sheets, CaseRules.of(settings))
    return None


def _needs_headers(index: pd.DataFrame) -> bool:
    paths = index["path"][(index["path"] != "") & (index["excluded"] != Reason.NOT_AN_IMAGE)]
    return not paths.str.lower().str.endswith(SUFFIXES).all()


def _refuse_misspelt_mappings(config: Config, name: str) -> None:
    """Nothing would read `case: Lesion`, and the study would run on other cases than were meant."""
    hospital, optional = config.hospitals[name], [*IMAGE_COLUMNS, "split", "ish"]
    named = [c for s in config.studies.values() for c in s.columns]
    known = set(map(plain_header, [*optional, *MARKER_COLUMNS, *hospital.where, *named]))
    refuse(
        "`columns` maps names that nothing reads",
        [
            f"`{key}`: did you mean `{close[0]}`?"
            for source in [hospital, *hospital.join]
            for key in source.columns
            if key not in known and (close := get_close_matches(key, optional, cutoff=0.7))
        ],
        "Our name goes on the left, and the sheet's on the right.",
    )


class Rehearsal:
    def __init__(self, config: Config, sources: Sources) -> None:
        self.config, self.sources, self.problems = config, sources, Problems()
        self.sheets: dict[str, HospitalSheets] = {}
        self.indexes: dict[str, pd.DataFrame] = {}
        self.with_headers: dict[str, pd.DataFrame] = {}
        in_use = dict.fromkeys(h for study in config.studies.values() for h in study.hospitals)
        for name in in_use:
            hospital = config.hospitals[name]
            if hospital.synthetic:
                continue
            with self.problems.gather(f"hospitals.{name}: "):
                _refuse_misspelt_mappings(config, name)
                self.sheets[name] = sheets = open_sheets(hospital, sources)
                for table in [sheets.main, *sheets.joined]:
                    table.read([column for column in table.source.columns if table.has(column)])
                if hospital.is_export:  # all else about it lies in its files' headers
                    sources.listing(str(hospital.folder))
                else:
                    self.indexes[name] = build_index(name, sheets, _find_missing)

    def listed_files(self) -> dict[str, list[str]]:
        listed = {}
        for name, index in self.indexes.items():
            rows = index if _needs_headers(index) else used(index)
            listed[name] = [*filter(None, rows["path"]), *(m for ms in rows["masks"] for m in ms)]
        return listed

    def check_study(self, name: str, study: Study) -> None:
        claimed = {}
        for hospital in filter(self.sheets.__contains__, study.hospitals):
            with self.problems.gather(f"hospitals.{hospital}: "):
                if (images := self._cases(hospital, study)) is not None:
                    claimed[hospital] = images
        with self.problems.gather(f"studies.{name}: "):
            if study.readers and not self.config.hospitals[study.readers.hospital].synthetic:
                call_rows(study.readers, self.sources)
                if study.readers.hospital in claimed:
                    cases = used(claimed[study.readers.hospital]).drop_duplicates(CASE)
                    match_reads(study.readers, self.sources, study.target, cases)
            for entry in study.external:
                if entry.hospital in claimed:
                    part_rows([claimed[entry.hospital]], entry.name, study.target.names)
            if set(study.development) <= set(claimed):
                self._check_split([claimed[hospital] for hospital in study.development], study)
            if set(study.hospitals) <= set(self.sheets):
                require_columns(
                    [self.sheets[h] for h in study.hospitals], study.descriptive_columns
                )
            if set(study.hospitals) <= set(claimed):
                everyone = used(pd.concat(claimed.values(), ignore_index=True))
                attributes(everyone, Cataloguing.of(self.config, study), self.sources)

    def _cases(self, hospital: str, study: Study) -> pd.DataFrame | None:
        """The hospital's rows as the study will see them, or None if that depends on headers."""
        sheets, index = self.sheets[hospital], self.indexes.get(hospital)
        settings = Eligibility.of(self.config, study, [hospital])
        if sheets.hospital.sheet:
            sheets.main.read(
                [c for c in [study.target.column, *study.where] if not sheets.provides(c)]
            )
        if sheets.hospital.is_export and study.crop == "lesion":
            raise UserError(
                "An export has no masks or boxes. Set `crop: none`, or list the images in the "
                "sheet with their `mask` or `box`, and remove `folder`."
            )
        if index is None:
            return None
        try:
            return _rehearse_cases(index, sheets, settings)
        except UserError:
            # The run is stopping anyway, so name damaged files along with the missing ones.
            if sheets.hospital.bad_images == "stop" and used(index)["problem"].any():
                _rehearse_cases(_with_damaged_files(index), sheets, settings)
            raise

    def _check_split(self, tables: list[pd.DataFrame], study: Study) -> None:
        images = part_rows(tables, UNCLAIMED, study.target.names)
        if not study.split.like:
            assign_cohorts(images, Splitting.of(self.config, study), self.sources, None)

    def devices_to_hold_out(self, study: Study) -> list[str]:
        [name] = study.development
        if phantoms := self.config.hospitals[name].synthetic:
            return phantom_devices(phantoms, study)
        if name not in self.with_headers:
            probe = partial(map, inspect_header)
            self.with_headers[name] = build_index(name, self.sheets[name], probe)
        settings = Eligibility.of(self.config, study, [name])
        return scanned_devices(claim_cases(self.with_headers[name], self.sheets[name], settings))


def rehearse(config: Config, sources: Sources) -> Json:
    """Raise every problem at once, or return each sheet's files and the devices to hold out."""
    rehearsal, devices = Rehearsal(config, sources), {}
    for name, study in config.studies.items():
        is_open = all(
            h in rehearsal.sheets or config.hospitals[h].synthetic for h in study.development
        )
        if is_open and study.cross_validation and study.cross_validation.hold_out == "device":
            with rehearsal.problems.gather(f"studies.{name}: "):
                devices[name] = rehearsal.devices_to_hold_out(study)
    for name, study in config.with_devices(devices).all_studies().items():
        rehearsal.check_study(name, study)
    rehearsal.problems.raise_any()
    return {"listed": rehearsal.listed_files(), "devices": devices}
