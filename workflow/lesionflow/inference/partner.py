"""Reads and audits a partner hospital's cases, through the stages of any external cohort."""

from pathlib import Path

import pandas as pd

from lesionflow.cohorts.attributes import ATTRIBUTE
from lesionflow.cohorts.exclusions import used
from lesionflow.cohorts.parts import admit_external
from lesionflow.cohorts.summary import summarise_cohorts
from lesionflow.config.base import SUBTYPE
from lesionflow.config.design import External
from lesionflow.config.duplicates import Duplicates
from lesionflow.config.hospital import Hospital
from lesionflow.config.jobs import Cataloguing, Eligibility, source_columns
from lesionflow.config.protocol import Protocol
from lesionflow.files import Json, copy, read_json
from lesionflow.images.decode import decode_hospital
from lesionflow.images.index import index_hospital
from lesionflow.inference.model import ExportedModel
from lesionflow.report.check import write_check_page
from lesionflow.schema.audit import Audit
from lesionflow.schema.validation import PARTNER
from lesionflow.sheets.hospital import open_sheets
from lesionflow.sheets.misspellings import refuse_misspelt_mappings
from lesionflow.sources import Sources

LEAST_KNOWN = 0.5  # of a covariate; with fewer cases its model is mostly a guess


class Partner:
    """`images` and `cases` are those that are used. Working files go into `scratch`."""

    def __init__(
        self,
        hospital: Hospital,
        model: ExportedModel,
        protocol: Protocol,
        threads: int,
        scratch: Path,
        private: Path,
    ) -> None:
        refuse_misspelt_mappings(hospital, protocol.columns)
        sources, self.decoded = Sources(), scratch / PARTNER / "decoded" / model.decoding.key
        sheets = open_sheets(hospital, sources)
        if hospital.sheet:
            sheets.require([protocol.target.column, *protocol.where])
        columns = [column for column in protocol.descriptive_columns if sheets.provides(column)]
        views: Json = {"views": model.file["views"], "missing_views": model.file["missing_views"]}
        shared: Json = {"hospitals": {PARTNER: hospital}, "markers": protocol.markers}
        shared["crop"] = model.crop
        eligibility = Eligibility(
            **shared,
            external=[External(name=PARTNER, hospital=PARTNER)],
            **views,
            in_development=False,
            target=protocol.target,
            where=protocol.where,
            duplicates=Duplicates(),
        )
        cataloguing = Cataloguing(
            **shared,
            classes=protocol.target.names,
            columns=columns,
            numeric_columns=[group.column for group in protocol.subgroups if group.cuts],
            covariates=[],
            target_columns=source_columns([protocol.target.column]),
            uses_subtype=SUBTYPE in protocol.columns,
        )
        index, audit = scratch / "images.parquet", scratch / "audit.json"
        tables = [scratch / "rows.parquet"], [scratch / "duplicates.parquet"]
        index_hospital(PARTNER, hospital, sources, threads, index)
        decode_hospital(model.decoding, threads, index, self.decoded)
        admit_external(eligibility, sources, PARTNER, [self.decoded], [], None, scratch)
        summarise_cohorts(cataloguing, sources, *tables, scratch, is_sibling=True)
        size, page = (
            (model.file["finder"] or model.file)["training"]["image_size"],
            private / "check.html",
        )
        write_check_page(cataloguing, sources, PARTNER, size, *tables, [self.decoded], audit, page)
        copy(scratch / "exclusions.csv", private / "exclusions.csv")

        self.audit: Audit = read_json(audit)
        self.images = used(pd.read_parquet(scratch / "rows.parquet"))
        self.cases = pd.read_parquet(scratch / "private" / "cases.parquet")
        self.absent = [
            column
            for column in protocol.descriptive_columns
            if column not in columns
            or (known := (self.cases[ATTRIBUTE + column] != "").mean()) == 0
            or (column in protocol.covariates and known < LEAST_KNOWN)
        ]
        self.cases[[ATTRIBUTE + column for column in self.absent]] = ""
