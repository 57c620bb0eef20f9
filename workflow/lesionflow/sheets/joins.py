"""Joins sheets to images: by row, or by patient and side."""

import pandas as pd

from lesionflow.config.hospital import Hospital
from lesionflow.config.jobs import MARKER_COLUMNS
from lesionflow.config.target import SUBTYPE, Markers
from lesionflow.errors import UserError, refuse
from lesionflow.sheets.subtypes import derive_subtypes
from lesionflow.sheets.tables import SheetTable, open_table
from lesionflow.sheets.text import is_among, plain, read_sides
from lesionflow.sources import Sources

INDEXED_COLUMNS = ("hospital", "patient_id", "case_id", "side", "view", "device", "image")


def keyed_rows(table: SheetTable, columns: list[str]) -> tuple[pd.DataFrame, list[str]]:
    """The table's rows, and the columns that say whose each row is."""
    rows = table.read(["patient_id", *columns], ["side", "case_id"])
    rows["side"] = read_sides(rows, table.name)
    return rows, ["patient_id", *(key for key in ("side", "case_id") if rows[key].any())]


def join_export(images: pd.DataFrame, table: SheetTable, hospital: Hospital) -> pd.DataFrame:
    """Give each exported file its clinical row, and add the rows that have no file."""
    rows, keys = keyed_rows(table, [])
    keys = [key for key in keys if key != "case_id"]
    named = rows[rows["patient_id"] != ""]
    refuse(
        f"{table.name} has several rows for one {' and '.join(keys)}",
        [
            f"row {r.row}: {r.patient_id}"
            for r in named[named.duplicated(keys, keep=False)].itertuples()
        ],
        "Keep one row each, add a `side` column, or list the images in an `image` column.",
    )
    images = images.assign(patient_id=images["header_patient_id"]).drop(columns=["row", "case_id"])
    if "side" in keys and hospital.unknown_side == "only_row":
        only_side = named.drop_duplicates("patient_id", keep=False).set_index("patient_id")["side"]
        images["side"] = images["side"].mask(
            images["side"] == "", images["patient_id"].map(only_side).fillna("")
        )
    joined = images.merge(named[[*keys, "case_id", "row"]], on=keys, how="left")
    lost = joined["row"].isna() & (joined["problem"] == "")
    sideless = (joined["side"] == "") & joined["patient_id"].isin(named["patient_id"])
    joined.loc[lost, "excluded"] = "file has no row in the sheet"
    joined.loc[lost & sideless, "excluded"] = "file names no side: see `unknown_side`"
    spare = rows[~rows["row"].isin(joined["row"])].assign(excluded="row has no file")
    return pd.concat([joined, spare], ignore_index=True)


class Clinical:
    """A hospital's sheets, from which any column can be laid beside its images."""

    def __init__(self, hospital: Hospital, main: SheetTable, sources: Sources) -> None:
        self.hospital, self.main, self.sources = hospital, main, sources
        self.joined = [open_table(source, sources) for source in hospital.join]

    def has(self, column: str) -> bool:
        return any(table.has(column) for table in [self.main, *self.joined])

    @property
    def derives_subtype(self) -> bool:
        return not self.has(SUBTYPE) and any(map(self.has, MARKER_COLUMNS))

    def provides(self, column: str) -> bool:
        derived = column == SUBTYPE and self.derives_subtype
        return derived or column in INDEXED_COLUMNS or self.has(column)

    def column(self, images: pd.DataFrame, name: str, markers: Markers) -> pd.Series:
        """One column's text for each image; empty where the image has no row."""
        if name in INDEXED_COLUMNS:
            return images[name]
        if name == SUBTYPE and self.derives_subtype:
            return self.subtypes(images, markers)[0]
        first, *others = (self._values(table, images, name) for table in self.holders(name))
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
        if owner is self.main:
            values = self.main.read([name])
            by_row = dict(zip(values["row"], values[name], strict=True))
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
        needed = [name for name in MARKER_COLUMNS if name != "ish" or self.has(name)]
        table = pd.DataFrame({name: self.column(images, name, Markers()) for name in needed})
        return table.reindex(columns=MARKER_COLUMNS, fill_value="").assign(row=images["row"])

    def subtypes(self, images: pd.DataFrame, markers: Markers) -> tuple[pd.Series, pd.Series]:
        table = self.marker_table(images)
        try:
            subtypes, reasons = derive_subtypes(table, markers)
        except UserError as error:
            raise UserError(f"{self.main.name}: {error}") from None
        return pd.Series(subtypes, images.index, str), pd.Series(reasons, images.index, str)

    def unmet(
        self, images: pd.DataFrame, where: dict[str, list[str]], markers: Markers
    ) -> pd.Series:
        """For each image, the first inclusion criterion that it fails, as a reason."""
        reasons = pd.Series("", images.index, str)
        for name, wanted in reversed(where.items()):
            values = self.column(images, name, markers)
            reason = f"inclusion criteria not met: `{name}` is '" + values + "'"
            reasons = reasons.mask(~is_among(values, wanted), reason)
        return reasons

    def unjoined_rows(self, images: pd.DataFrame) -> list[pd.DataFrame]:
        """The rows of each joined sheet that belong to no image."""
        spare = []
        for table in self.joined:
            rows, keys = self._joinable(table, images, [])
            rows = rows[
                ~pd.MultiIndex.from_frame(rows[keys]).isin(pd.MultiIndex.from_frame(images[keys]))
            ]
            reasons = f"row has no file: {table.name}, row " + rows["row"].astype(str)
            spare.append(rows.assign(excluded=reasons, row=0))
        return spare

    @staticmethod
    def _joinable(
        table: SheetTable, images: pd.DataFrame, columns: list[str]
    ) -> tuple[pd.DataFrame, list[str]]:
        rows, keys = keyed_rows(table, columns)
        return rows, [key for key in keys if key == "patient_id" or images[key].any()]
