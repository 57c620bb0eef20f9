"""Checks the config against the sheets and files before any job starts.

Without opening an image it rehearses eligibility and the split, through the code that the rules
run. What only DICOM headers can tell is checked by `split` and `admit`, still before training.
"""

from functools import partial

import pandas as pd

from lesionflow.catalog import CASE
from lesionflow.cohorts.attributes import attributes, require_columns
from lesionflow.cohorts.cases import CaseRules, check_rows
from lesionflow.cohorts.eligibility import UNCLAIMED, claim_cases, part_rows
from lesionflow.cohorts.exclusions import used
from lesionflow.cohorts.reads import match_reads
from lesionflow.cohorts.splitting import assign_cohorts
from lesionflow.config.base import Criteria
from lesionflow.config.jobs import Cataloguing, Eligibility, Splitting
from lesionflow.config.root import Config
from lesionflow.config.study import Study
from lesionflow.config.target import Markers
from lesionflow.errors import Problems, UserError
from lesionflow.images.index import build_index
from lesionflow.images.inspection import inspect_header
from lesionflow.pipeline.file_checks import check_files, find_missing, needs_headers
from lesionflow.pipeline.held_out import phantom_devices, scanned_devices
from lesionflow.schema.reasons import Reason
from lesionflow.schema.survey import Findings
from lesionflow.sheets.calls import call_rows
from lesionflow.sheets.hospital import HospitalSheets, open_sheets
from lesionflow.sheets.misspellings import refuse_misspelt_mappings, refuse_unmatched
from lesionflow.sources import Sources


class Rehearsal:
    def __init__(self, config: Config, sources: Sources) -> None:
        self.config, self.sources, self.problems = config, sources, Problems()
        self.sheets: dict[str, HospitalSheets] = {}
        self.indexes: dict[str, pd.DataFrame] = {}
        self.with_headers: dict[str, pd.DataFrame] = {}
        self.case_counts: dict[str, dict[str, int]] = {}
        named = [column for study in config.studies.values() for column in study.columns]
        for name in config.hospitals_in_use:
            hospital = config.hospitals[name]
            if not hospital.synthetic:
                with self.problems.gather(f"hospitals.{name}: "):
                    refuse_misspelt_mappings(hospital, named)
                with self.problems.gather(f"hospitals.{name}: "):
                    self._open(name, open_sheets(hospital, sources))

    def _open(self, name: str, sheets: HospitalSheets) -> None:
        self.sheets[name], problems = sheets, Problems()
        for table in [sheets.main, *sheets.joined]:
            with problems.gather():
                table.read(["patient_id"], [*table.source.columns, *table.source.words])
        problems.raise_any()
        if sheets.hospital.is_export:  # all else about it lies in its files' headers
            self.sources.listing(str(sheets.hospital.folder))
        else:
            self.indexes[name] = build_index(name, sheets, find_missing)

    def _quick_index(self, name: str) -> pd.DataFrame:
        return self.indexes[name] if name in self.indexes else self._whole_index(name)

    def _whole_index(self, name: str) -> pd.DataFrame:
        """The index with what the headers say, which is slow where there are any."""
        if name in self.indexes and not needs_headers(self.indexes[name]):
            return self.indexes[name]
        if name not in self.with_headers:
            probe = partial(map, inspect_header)
            self.with_headers[name] = build_index(name, self.sheets[name], probe)
        return self.with_headers[name]

    def check_criteria(
        self, place: str, hospitals: list[str], where: Criteria, markers: Markers
    ) -> None:
        if set(hospitals) <= set(self.sheets):
            sheets = {name: self.sheets[name] for name in hospitals}
            for column, wanted in where.items():
                with self.problems.gather(place):
                    check = partial(refuse_unmatched, column, wanted, markers, sheets)
                    try:
                        check(self._quick_index)
                    except UserError:  # headers may hold what the sheet leaves out
                        check(self._whole_index)

    def listed_files(self) -> dict[str, list[str]]:
        listed = {}
        for name, index in self.indexes.items():
            rows = index if needs_headers(index) else used(index)
            listed[name] = [*filter(None, rows["path"]), *(m for ms in rows["masks"] for m in ms)]
        return listed

    def check_study(self, name: str, study: Study) -> None:
        claimed, check = {}, partial(self.problems.gather, f"studies.{name}: ")
        counts = self.case_counts[name] = {}
        for hospital in study.hospitals:
            with self.problems.gather(f"hospitals.{hospital}: "):
                if hospital in self.sheets and (images := self._cases(hospital, study)) is not None:
                    claimed[hospital] = images
                counts[hospital] = self._count(hospital, claimed.get(hospital))
        if study.readers and not self.config.hospitals[study.readers.hospital].synthetic:
            with check():
                call_rows(study.readers, self.sources)
                if study.readers.hospital in claimed:
                    cases = used(claimed[study.readers.hospital]).drop_duplicates(CASE)
                    match_reads(study.readers, self.sources, study.target, cases)
        if study.remote:
            from lesionflow.evaluation.receiving import check_validations  # slow to import

            with check():
                check_validations(study, self.sources)
        for entry in study.external:
            if entry.hospital in claimed:
                with check():
                    part_rows([claimed[entry.hospital]], entry.name, study.target.names)
        if set(study.development) <= set(claimed):
            with check():
                self._check_split([claimed[hospital] for hospital in study.development], study)
        with check():
            if set(study.hospitals) <= set(self.sheets):
                sheets = [self.sheets[hospital] for hospital in study.hospitals]
                require_columns(sheets, study.descriptive_columns)
            if set(study.hospitals) <= set(claimed):
                everyone = used(pd.concat(claimed.values(), ignore_index=True))
                attributes(everyone, Cataloguing.of(self.config, study), self.sources)

    def _cases(self, hospital: str, study: Study) -> pd.DataFrame | None:
        """The hospital's rows as the study will see them, or None if that depends on headers."""
        sheets, index = self.sheets[hospital], self.indexes.get(hospital)
        settings = Eligibility.of(self.config, study, [hospital])
        if sheets.hospital.sheet:
            sheets.require([study.target.column, *study.where])
        if index is None:
            return None
        if sheets.hospital.sheet or not needs_headers(index):
            sheets.require_joins(index)
        if sheets.hospital.bad_images == "stop" and used(index)["problem"].any():
            with self.problems.gather(f"hospitals.{hospital}: "):
                check_files(index, sheets, CaseRules.of(settings))
            # Go on as if the files were mended, to find what would stop the next run.
            index = index.assign(problem=index["problem"].replace(Reason.BAD_PICTURE, ""))
            if used(index)["problem"].any() and self.problems.messages:
                return None
        if not needs_headers(index):
            return claim_cases(index, sheets, settings)
        check_rows(index, sheets, CaseRules.of(settings))
        return None

    def _count(self, hospital: str, images: pd.DataFrame | None) -> int:
        """Where cases depend on headers, a sheet's row stands for one."""
        if phantoms := self.config.hospitals[hospital].synthetic:
            return phantoms.patients
        if images is not None:
            return len(used(images).drop_duplicates(CASE))
        return (
            len(self.sheets[hospital].main.read(["patient_id"])) if hospital in self.sheets else 0
        )

    def _check_split(self, tables: list[pd.DataFrame], study: Study) -> None:
        images = part_rows(tables, UNCLAIMED, study.target.names)
        if not study.split.like:
            assign_cohorts(images, Splitting.of(self.config, study), self.sources, None)

    def devices_to_hold_out(self, study: Study) -> list[str]:
        [name] = study.development
        if phantoms := self.config.hospitals[name].synthetic:
            return phantom_devices(phantoms, study)
        settings = Eligibility.of(self.config, study, [name])
        return scanned_devices(claim_cases(self._whole_index(name), self.sheets[name], settings))


def rehearse(config: Config, sources: Sources) -> Findings:
    """Raise every problem at once, or return what the plan needs to know."""
    rehearsal, devices = Rehearsal(config, sources), {}
    for name, sheets in rehearsal.sheets.items():
        rehearsal.check_criteria(f"hospitals.{name}: ", [name], sheets.hospital.where, Markers())
    for name, study in config.studies.items():
        rehearsal.check_criteria(f"studies.{name}: ", study.hospitals, study.where, study.markers)
        is_open = all(
            h in rehearsal.sheets or config.hospitals[h].synthetic for h in study.development
        )
        if is_open and study.cross_validation and study.cross_validation.hold_out == "device":
            with rehearsal.problems.gather(f"studies.{name}: "):
                devices[name] = rehearsal.devices_to_hold_out(study)
    for name, study in config.with_devices(devices).all_studies().items():
        rehearsal.check_study(name, study)
    rehearsal.problems.raise_any()
    return Findings(listed=rehearsal.listed_files(), devices=devices, cases=rehearsal.case_counts)
