"""A hospital's sheets as one source of columns. Nothing here opens an image."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

import pandas as pd

from lesionflow.catalog import CASE, MODALITY
from lesionflow.config.base import SUBTYPE, VIEWS_PRESENT
from lesionflow.config.hospital import Hospital
from lesionflow.config.jobs import MARKER_COLUMNS
from lesionflow.config.target import Markers
from lesionflow.errors import Problems, UserError, refuse
from lesionflow.schema.reasons import Reason, exclude
from lesionflow.sheets.ids import require_match
from lesionflow.sheets.joins import keyed_rows
from lesionflow.sheets.subtypes import (
    EACH_SUBTYPE,
    Classes,
    deciding_markers,
    derive_subtypes,
    first_alternative,
)
from lesionflow.sheets.tables import SheetTable, open_table
from lesionflow.sheets.text import is_among, plain
from lesionflow.sources import Sources

INDEXED_COLUMNS = ("hospital", "patient_id", "case_id", "side", "view", "device", "image")


def views_present(images: pd.DataFrame) -> pd.Series:
    """For each image, the views of its case, such as `MLO + US`."""
    keys, names = [images[key] for key in CASE], pd.Series("", images.index)
    for view in MODALITY:
        names += (
            (images["view"] == view)
            .groupby(keys)
            .transform("any")
            .map({True: f" + {view}", False: ""})
        )
    return names.str.removeprefix(" + ")


class HospitalSheets:
    """A hospital's sheets, from which any column can be laid beside its images."""

    def __init__(
        self, hospital: Hospital, main: SheetTable, sources: Sources, name: str = ""
    ) -> None:
        self.hospital, self.main, self.sources = hospital, main, sources
        self.name = name or main.name  # as messages call them
        self.joined = [open_table(source, sources) for source in hospital.join]

    def has(self, column: str) -> bool:
        return any(table.has(column) for table in [self.main, *self.joined])

    @property
    def derives_subtype(self) -> bool:
        return not self.has(SUBTYPE) and any(map(self.has, MARKER_COLUMNS))

    def provides(self, column: str) -> bool:
        derived = column == SUBTYPE and self.derives_subtype
        return derived or column in (*INDEXED_COLUMNS, VIEWS_PRESENT) or self.has(column)

    def require(self, columns: list[str]) -> None:
        """Name all of these columns that no sheet has, at once."""
        self.main.read([column for column in columns if not self.provides(column)])

    def column(
        self, images: pd.DataFrame, name: str, markers: Markers, sought: Sequence[str] = ()
    ) -> pd.Series:
        """One column's text for each image; empty where the image has no row."""
        if name in INDEXED_COLUMNS:
            return images[name]
        if name == VIEWS_PRESENT:
            return views_present(images)
        if name == SUBTYPE and self.derives_subtype:
            return self.subtypes(images, markers)[0]
        first, *others = (
            self._values(table.seeking(sought), images, name) for table in self.holders(name)
        )
        for other in others:
            if ((first.map(plain) != other.map(plain)) & (first != "") & (other != "")).any():
                raise UserError(
                    f"{' and '.join(table.name for table in self.holders(name))} give different "
                    f"values of `{name}`. Set `columns: {{{name}: null}}` for the one to ignore."
                )
            first = first.mask(first == "", other)
        return first

    def holders(self, name: str) -> list[SheetTable]:
        """The sheets to read a column from. One that maps it comes before one that only has it."""
        having = [table for table in [self.main, *self.joined] if table.has(name)]
        return [table for table in having if table.source.maps(name)] or having or [self.main]

    def _values(self, owner: SheetTable, images: pd.DataFrame, name: str) -> pd.Series:
        if owner.cells is self.main.cells:
            values = owner.read([name])
            by_row = values[name].set_axis(values["row"])
            return images["row"].map(by_row).fillna("").astype(str)
        rows, keys = self._joinable(owner, images, [name])
        rows = rows[rows[name] != ""].drop_duplicates([*keys, name])
        refuse(
            f"{owner.name} gives one {' and '.join(keys)} different values of `{name}`",
            [f"row {row}" for row in rows["row"][rows.duplicated(keys, keep=False)]],
            "Keep one row each, or tell them apart with a `side` or `case_id` column.",
        )
        matched = images[keys].merge(rows[[*keys, name]], on=keys, how="left")
        return matched[name].fillna("").set_axis(images.index)

    def marker_table(self, images: pd.DataFrame) -> pd.DataFrame:
        present = {n: self.column(images, n, Markers()) for n in filter(self.has, MARKER_COLUMNS)}
        table = pd.DataFrame(present).reindex(columns=MARKER_COLUMNS, fill_value="")
        return table.assign(row=images["row"])

    def subtypes(
        self, images: pd.DataFrame, markers: Markers, classes: Classes = EACH_SUBTYPE
    ) -> tuple[pd.Series, pd.Series]:
        """Each image's subtype, as far as the classes need it, and what leaves it undecided."""
        self.require(deciding_markers(classes, {}))
        table = self.marker_table(images)
        try:
            subtypes, causes = derive_subtypes(table, markers, classes)
        except UserError as error:
            raise UserError(f"{self.name}: {error}") from None
        return pd.Series(subtypes, images.index, str), pd.Series(causes, images.index, str)

    def criterion(
        self, images: pd.DataFrame, name: str, wanted: list[str], markers: Markers
    ) -> pd.Series:
        """The values that an inclusion criterion is tested on."""
        if name != SUBTYPE or not self.derives_subtype:
            return self.column(images, name, markers, wanted)
        spellings = set(map(plain, wanted))
        classes = {each: "wanted" if plain(each) in spellings else None for each in EACH_SUBTYPE}
        return self.subtypes(images, markers, classes)[0]

    def exclude_unmet(
        self, images: pd.DataFrame, where: dict[str, list[str]], markers: Markers
    ) -> pd.DataFrame:
        """Leave out the rows that fail an inclusion criterion, naming the first."""
        for name, wanted in where.items():
            values = self.criterion(images, name, wanted, markers)
            is_derived = name == SUBTYPE and self.derives_subtype
            is_met = is_among(first_alternative(values) if is_derived else values, wanted)
            unmet = ~is_met & (images["row"] > 0)
            images = exclude(images, unmet, Reason.CRITERIA_UNMET, f"`{name}` is '" + values + "'")
        return images

    def require_joins(self, images: pd.DataFrame) -> None:
        """Stop if a joined sheet belongs to none of the images."""
        patients, problems = images["patient_id"][images["path"] != ""], Problems()
        for table in self.joined:
            with problems.gather():
                ids = table.read(["patient_id"])["patient_id"]
                require_match(ids, table.name, patients, self.name)
        problems.raise_any()

    def unjoined_rows(self, images: pd.DataFrame) -> list[pd.DataFrame]:
        """The rows that belong to no image: those of joined sheets, and skipped hidden ones."""
        spare = []
        for table in self.joined:
            rows, keys = self._joinable(table, images, [])
            rows = rows[
                ~pd.MultiIndex.from_frame(rows[keys]).isin(pd.MultiIndex.from_frame(images[keys]))
            ]
            spare.append(_listed_as(rows, table, Reason.ROW_WITHOUT_FILE, ""))
        for table in [self.main, *self.joined]:
            if table.skipped:
                rows = pd.DataFrame(table.skipped.items(), columns=["row", "patient_id"])
                spare.append(_listed_as(rows, table, Reason.CRITERIA_UNMET, " is hidden"))
        return spare

    @staticmethod
    def _joinable(
        table: SheetTable, images: pd.DataFrame, columns: list[str]
    ) -> tuple[pd.DataFrame, list[str]]:
        rows, keys = keyed_rows(table, columns)
        return rows, [key for key in keys if key == "patient_id" or images[key].any()]


def _listed_as(rows: pd.DataFrame, table: SheetTable, reason: Reason, remark: str) -> pd.DataFrame:
    place = f"{table.name}, row " + rows["row"].astype(str)
    return rows.assign(excluded=reason, excluded_detail=place + remark, row=0)


def open_sheets(hospital: Hospital, sources: Sources) -> HospitalSheets:
    return HospitalSheets(hospital, main_table(hospital, sources), sources)


def main_table(hospital: Hospital, sources: Sources) -> SheetTable:
    return open_table(hospital, sources) if hospital.sheet else _folder_table(hospital, sources)


def _folder_table(hospital: Hospital, sources: Sources) -> SheetTable:
    """Class folders as a table. Each image is its own patient, unless something says otherwise."""
    root = str(hospital.folder)
    files, masks = [], defaultdict(list)
    for file in sources.listing(root):
        path = PurePosixPath(file)
        stem, *is_mask = re.split(re.escape(hospital.mask_suffix), path.stem, flags=re.IGNORECASE)
        if is_mask:
            masks[path.parent / stem].append(file)
        else:
            files.append(path)
    rows = [
        [
            str(path),
            "\n".join(masks[path.parent / path.stem]),
            *[*path.parts[:-1], "", ""][:2],
            path.stem,
        ]
        for path in files
    ]
    source = hospital if hospital.maps("patient_id") else hospital.mapping({"patient_id": "image"})
    headers = ["image", "mask", "folder", "subfolder", "name"]
    cells = pd.DataFrame(rows, range(1, len(rows) + 1), range(len(headers)), dtype=str)
    return SheetTable(source, root, headers, cells)
