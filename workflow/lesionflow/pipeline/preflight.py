"""Checks the config against the sheets and files before any job starts.

Without opening an image it rehearses eligibility and the split, through the code that the rules
run. What only DICOM headers can tell is checked by `split` and `admit`, still before training.
"""

import os
from difflib import get_close_matches

import pandas as pd

from lesionflow.catalog import CASE
from lesionflow.cohorts.attributes import attributes, require_columns
from lesionflow.cohorts.eligibility import UNCLAIMED, screen, settle
from lesionflow.cohorts.exclusions import handle_bad_images, used
from lesionflow.cohorts.parts import claimed_rows, require_development_classes, require_part_classes
from lesionflow.cohorts.reads import call_rows, match_reads
from lesionflow.cohorts.splitting import assign_cohorts
from lesionflow.config.base import plain_header
from lesionflow.config.hospital import IMAGE_COLUMNS
from lesionflow.config.jobs import MARKER_COLUMNS, Cataloguing, Eligibility, Splitting
from lesionflow.config.root import Config
from lesionflow.config.study import Study
from lesionflow.errors import Problems, UserError, refuse
from lesionflow.files import Json
from lesionflow.images.index import NOT_AN_IMAGE, build_index
from lesionflow.images.listing import open_clinical
from lesionflow.images.pictures import SUFFIXES, BadImage, read_picture
from lesionflow.pipeline.held_out import development_devices
from lesionflow.sheets.joins import Clinical
from lesionflow.sources import Sources

MOST_FILES_DECODED = 500


def _probe(paths: list[str]) -> list[Json]:
    return [
        {"problem": f"{p} does not exist"} if p and not os.path.isfile(p) else {} for p in paths
    ]


def _with_damaged_files(images: pd.DataFrame) -> pd.DataFrame:
    """The run is stopping anyway, so name the damaged files too, where that is quick."""

    def damage(path: str, frame: str) -> str:
        try:
            read_picture(path, frame)
        except BadImage as error:
            return f"{path} {error}"
        return ""

    rows = used(images).query("problem == ''")[:MOST_FILES_DECODED]
    found = pd.Series(map(damage, rows["path"], rows["frame"]), rows.index, str)
    return images.assign(problem=found.reindex(images.index).fillna(images["problem"]))


def _needs_headers(index: pd.DataFrame) -> bool:
    paths = index["path"][(index["path"] != "") & (index["excluded"] != NOT_AN_IMAGE)]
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
        self.sheets: dict[str, Clinical] = {}
        self.indexes: dict[str, pd.DataFrame] = {}
        in_use = dict.fromkeys(h for study in config.studies.values() for h in study.hospitals)
        for name in in_use:
            hospital = config.hospitals[name]
            if hospital.synthetic:
                continue
            with self.problems.gather(f"hospitals.{name}: "):
                _refuse_misspelt_mappings(config, name)
                self.sheets[name] = clinical = open_clinical(hospital, sources)
                for table in [clinical.main, *clinical.joined]:
                    table.read([column for column in table.source.columns if table.has(column)])
                if not hospital.is_export:
                    self.indexes[name] = build_index(name, clinical, _probe)

    def listed_files(self) -> dict[str, list[str]]:
        listed = {}
        for name, index in self.indexes.items():
            rows = index if _needs_headers(index) else used(index)
            listed[name] = [*filter(None, rows["path"]), *(m for ms in rows["masks"] for m in ms)]
        return listed

    def check_study(self, name: str, study: Study) -> None:
        assessed = {}
        for hospital in filter(self.sheets.__contains__, study.hospitals):
            with self.problems.gather(f"hospitals.{hospital}: "):
                if (images := self._assess(hospital, study)) is not None:
                    assessed[hospital] = images
        with self.problems.gather(f"studies.{name}: "):
            if study.readers and not self.config.hospitals[study.readers.hospital].synthetic:
                call_rows(study.readers, self.sources)
                if study.readers.hospital in assessed:
                    cases = used(assessed[study.readers.hospital]).drop_duplicates(CASE)
                    match_reads(study.readers, self.sources, study.target, cases)
            for entry in study.external:
                if entry.hospital in assessed:
                    images = claimed_rows([assessed[entry.hospital]], entry.name)
                    require_part_classes(images, entry.name, study.target.names)
            if set(study.development) <= set(assessed):
                self._check_split([assessed[hospital] for hospital in study.development], study)
            if set(study.hospitals) <= set(self.sheets):
                require_columns(
                    [self.sheets[h] for h in study.hospitals], study.descriptive_columns
                )
            if set(study.hospitals) <= set(assessed):
                everyone = used(pd.concat(assessed.values(), ignore_index=True))
                attributes(everyone, Cataloguing.of(self.config, study), self.sources)

    def _assess(self, hospital: str, study: Study) -> pd.DataFrame | None:
        """The hospital's rows as the study will see them, or None if that depends on headers."""
        clinical, index = self.sheets[hospital], self.indexes.get(hospital)
        settings = Eligibility.of(self.config, study, [hospital])
        if clinical.hospital.sheet:
            clinical.main.read(
                [c for c in [study.target.column, *study.where] if not clinical.provides(c)]
            )
        if clinical.hospital.is_export and study.crop == "lesion":
            raise UserError(
                "An export has no masks or boxes. Set `crop: none`, or list the images in the "
                "sheet with their `mask` or `box`, and remove `folder`."
            )
        if index is None:
            return None
        screened, stated = screen(index, clinical, settings)
        if clinical.hospital.bad_images == "stop" and used(screened)["problem"].any():
            handle_bad_images(_with_damaged_files(screened), clinical.hospital, clinical.main.name)
        return None if _needs_headers(index) else settle(screened, stated, clinical, settings)

    def _check_split(self, tables: list[pd.DataFrame], study: Study) -> None:
        images = claimed_rows(tables, UNCLAIMED)
        require_part_classes(images, UNCLAIMED, study.target.names)
        if not study.split.like:
            settings = Splitting.of(self.config, study)
            images["unit"] = images["person"]
            assign_cohorts(images, settings, self.sources, None)
            require_development_classes(images, settings)


def rehearse(config: Config, sources: Sources) -> Json:
    """Raise every problem at once, or return each sheet's files and the devices to hold out."""
    rehearsal, devices = Rehearsal(config, sources), {}
    for name, study in config.studies.items():
        if study.cross_validation and study.cross_validation.hold_out == "device":
            with rehearsal.problems.gather(f"studies.{name}: "):
                devices[name] = development_devices(config, study, sources)
    for name, study in config.with_devices(devices).all_studies().items():
        rehearsal.check_study(name, study)
    rehearsal.problems.raise_any()
    return {"listed": rehearsal.listed_files(), "devices": devices}
