"""Drafts a config from a sheet and the files near it. Each guess is written down for review."""

import json
import os
import re
from collections import Counter
from pathlib import Path

import pandas as pd

from lesionflow.config.recipes import DEFAULT_RECIPE
from lesionflow.errors import UserError
from lesionflow.pipeline.draft_files import Nearby
from lesionflow.pipeline.draft_header import SYNONYMS, guessed_header, matching_header, named_header
from lesionflow.pipeline.draft_target import guess_target
from lesionflow.sheets.body import Body
from lesionflow.sheets.formats import open_pages
from lesionflow.sheets.ids import repaired
from lesionflow.sheets.pages import UNCOMPUTED
from lesionflow.sheets.text import plain, read_side, read_view
from lesionflow.sources import Sources

MISSING_WORDS = "na n/a n.a. #n/a nan null missing unknown notavailable notapplicable _ ? . - --"
VIEWS = ("MLO", "CC", "US")


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _missing_words(cells: pd.DataFrame) -> list[str]:
    spellings = {plain(text): text for header in cells for text in cells[header].unique()}
    if any(spelling.endswith("+") for spelling in spellings):  # then `-` is a negative marker
        spellings.pop("-", None)
    return [spellings[word] for word in MISSING_WORDS.split() if word in spellings]


def _are_sizes(boxes: pd.Series) -> bool:
    """Whether some box cannot be two corners."""
    numbers = [list(map(float, re.findall(r"-?\d+(?:\.\d+)?", text))) for text in boxes]
    return any(len(box) == 4 and (box[2] < box[0] or box[3] < box[1]) for box in numbers)


class Draft:
    """Each step adds what it learns to the lines of the hospital and of its `columns`."""

    def __init__(self, sheet: Path, encoding: str = "utf-8", worksheet: str | None = None) -> None:
        self.path = Path(os.path.abspath(sheet))
        self.lines = [f"sheet: {_quoted(str(self.path))}"]
        self.lines += [f"encoding: {_quoted(encoding)}"] * (encoding != "utf-8")
        self.cells, patient = self._read(encoding, worksheet)
        known = {name: h for name in SYNONYMS if (h := matching_header(list(self.cells), name))}
        self.headers = {"patient_id": patient} | known
        self.columns = {name: _quoted(header) for name, header in self.headers.items()}
        if "patient_id" not in known:
            self.columns["patient_id"] += "  # A GUESS: all rows of one patient must share it"
        self.usable = pd.Series(True, self.cells.index)
        self._find_missing_words()
        self._check_sides()
        nearby = Nearby(self.path.parent)
        has_images = self._find_images(nearby)
        has_lesions = self._find_lesions(nearby)
        self.crop = "lesion" if has_images and has_lesions else "none"

    def _read(self, encoding: str, worksheet: str | None) -> tuple[pd.DataFrame, str]:
        """The table with the most patients, as a legend or an extract has fewer, and its id."""
        contents = Sources().sheet(str(self.path))
        pages = open_pages(self.path, contents, worksheet, encoding)
        found = [each for page in pages if (each := named_header(page))]
        header = max(found, key=lambda each: len(each.ids())) if found else guessed_header(pages)
        if header is None:
            raise UserError(f"{self.path} is empty. Check `--sheet` and `--worksheet`.")
        if title := header.page.title:
            others = [other.page.title for other in found if other is not header]
            note = f"  # not read: {_quoted(others)}" * bool(others)
            self.lines.append(f"worksheet: {_quoted(title)}{note}")
        body, counts = Body(str(self.path), header, "use"), Counter(header.names)
        if body.hidden:
            self.lines.append(f"hidden_rows: stop  # {len(body.hidden)} are hidden: use or skip?")
        named = {at: name for at, name in enumerate(header.names) if name and counts[name] == 1}
        named[header.id_position] = patient = header.names[header.id_position]
        cells = body[list(named)].rename(columns=named).replace(UNCOMPUTED, "")
        return cells.assign(**{patient: repaired(cells[patient])}), patient

    def _values(self, name: str) -> pd.Series:
        return self.cells[self.headers[name]]

    def _find_missing_words(self) -> None:
        others = self.cells.drop(columns=self.headers["patient_id"])
        if words := _missing_words(others):
            self.lines.append(f"missing: {_quoted(words)}")
            spellings = set(map(plain, words))
            self.cells.update(others.map(lambda text: "" if plain(text) in spellings else text))

    def _check_sides(self) -> None:
        sides = self._values("side").unique() if "side" in self.headers else []
        if unknown := [text for text in sides if read_side(text) is None][:4]:
            header = _quoted(self.headers.pop("side"))
            self.columns["side"] = f"null  # or {header}, with `words` for {_quoted(unknown)}"

    def _find_images(self, nearby: Nearby) -> bool:
        named = self.headers.get("image")
        distinct = [h for h in self.cells if self.cells[h].nunique() > len(self.cells) / 2]
        for header in [named] if named else distinct:
            found = nearby.find(self.cells, header)
            if found and (named or found.exists.mean() > 0.5):
                self.headers["image"], self.columns["image"] = header, _quoted(found.pattern)
                self.usable &= found.exists
                if absent := (~found.exists & (self.cells[header] != "")).sum():
                    self.lines.append(f"bad_images: exclude  # {absent} images were not found")
                return True
        if named:
            self.columns["image"] += "  # no file was found: put the folder in a pattern"
        elif export := nearby.export():
            self.lines.append(f"folder: {_quoted(export)}")
        else:
            self.lines.append("folder: PATH_TO_DICOM_EXPORT  # no image was found; or map `image`")
        return bool(named)

    def _find_lesions(self, nearby: Nearby) -> bool:
        """Whether most images have a mask or box."""
        drawn = pd.Series(False, self.cells.index)
        if "mask" in self.headers:
            if found := nearby.find(self.cells, self.headers["mask"], is_mask=True):
                self.columns["mask"], drawn = _quoted(found.pattern), self._values("mask") != ""
            else:
                self.columns["mask"] = f"null  # no file of {self.columns['mask']} was found"
        if "box" in self.headers:
            if _are_sizes(self._values("box")):
                self.lines.append("box_format: xywh")
                drawn |= self._values("box") != ""
            else:
                self.columns["box"] = f"null  # or {self.columns['box']}, with a `box_format`"
        if is_usual := drawn[self.usable].mean() > 0.5:
            self.usable &= drawn
        return bool(is_usual)

    def _target(self) -> str:
        rows = self.cells[self.usable]
        cases = [rows[self.headers[key]] for key in ("patient_id", "side") if key in self.headers]
        target = guess_target(rows.drop(columns=list(self.headers.values())), cases)
        if target is None:
            return "{column: NAME_THE_COLUMN, classes: [negative, positive]}"
        return "{" + ", ".join(f"{key}: {_quoted(value)}" for key, value in target.items()) + "}"

    def _views(self) -> str:
        typed = self._values("view")[self.usable].unique() if "view" in self.headers else []
        found = {read_view(text)[0] for text in typed} - {""}
        known, unknown = [view for view in VIEWS if view in found], sorted(found - set(VIEWS))
        note = f"left out, unless `words` maps them: {_quoted(unknown)}"
        return f"[{', '.join(known or ['US'])}]  # {note if unknown else 'any of MLO, CC and US'}"

    def text(self) -> str:
        lines = [
            "# Drafted from the sheet's columns: check every line. README.md lists every key.",
            f"# The columns are {_quoted(list(self.cells))}",
            "hospitals:",
            "  first_hospital:",
            *(f"    {line}" for line in self.lines),
            '    columns:  # our name: the sheet\'s name, or a pattern such as "scans/{ID}.png"',
            *(f"      {name}: {source}" for name, source in self.columns.items()),
            "",
            "studies:",
            "  first_study:",
            f"    recipe: {DEFAULT_RECIPE}  # or til, or mdl_iia",
            "    # A guess. The last class is positive, and rows of other labels are left out.",
            f"    target: {self._target()}",
            f"    views: {self._views()}",
            f"    crop: {self.crop}",
            "    development: [first_hospital]",
            "    external: []  # add a second hospital above and name it here",
            *["    subgroups: [device]"] * ("device" in self.headers),
        ]
        return "\n".join(lines) + "\n"
