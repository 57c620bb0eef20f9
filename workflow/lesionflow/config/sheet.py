"""How one sheet is read."""

import codecs
from typing import Any, Literal, Self

from pydantic import field_validator

from lesionflow.config.base import Settings, Several, Text, plain_header


class Sheet(Settings):
    sheet: str | None = None
    worksheet: Text | None = None
    encoding: str = "utf-8"
    columns: dict[Text, Text | None] = {}
    missing: Several[Text] = []
    words: dict[Text, dict[Text, Text]] = {}
    hidden_rows: Literal["stop", "use", "skip"] = "stop"

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            return codecs.lookup(name).name
        except LookupError:
            raise ValueError(f"unknown encoding {name!r}; try cp1252, utf-16 or gb18030") from None

    @field_validator("columns", "words")
    @classmethod
    def _plain_names(cls, columns: dict[str, Any]) -> dict[str, Any]:
        return {plain_header(name): source for name, source in columns.items()}

    def maps(self, column: str) -> bool:
        return plain_header(column) in self.columns

    def source_of(self, column: str) -> str | None:
        """The header or pattern that fills a column; None if it is to be ignored."""
        return self.columns.get(plain_header(column), column)

    def words_of(self, column: str) -> dict[str, str]:
        """What the sheet's own words in a column stand for."""
        return self.words.get(plain_header(column), {})

    def mapping(self, columns: dict[str, str | None]) -> Self:
        return self.model_copy(update={"columns": self.columns | self._plain_names(columns)})

    def reading(self, columns: list[str]) -> Self:
        """These settings without the mappings of other columns, which then cause no rerun."""
        names = sorted(map(plain_header, columns))
        mapped = {name: self.columns[name] for name in names if name in self.columns}
        words = {name: self.words[name] for name in names if name in self.words}
        return self.model_copy(update={"columns": mapped, "words": words})


class JoinedSheet(Sheet):
    sheet: str
