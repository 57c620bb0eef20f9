"""The view and side that a DICOM header names, in its standard tags or else in a description."""

import re

from pydicom import Dataset

ULTRASOUND_CLASSES = tuple(f"1.2.840.10008.5.1.4.1.1.{n}" for n in ("3", "3.1", "6", "6.1", "6.2"))
UNNAMED_MODALITIES = ("", "OT", "SC")
X_RAY_MODALITIES = ("MG", "CR", "DX")
# PS3.16 CID 4014: each view's SNOMED CT code, and its older one.
VIEW_CODES = {
    "CC": ("399162004", "R-10242"),
    "MLO": ("399368009", "R-10226"),
    "ML": ("399260004", "R-10224"),
    "LM": ("399352003", "R-10228"),
    "LMO": ("399099002", "R-10230"),
    "FB": ("399196006", "R-10244"),
    "SIO": ("399188001", "R-102D0"),
    "ISO": ("441555000", "R-40AAA"),
    "XCCL": ("399192008", "R-1024A"),
    "XCCM": ("399101009", "R-1024B"),
}
SPELT_OUT = {
    "EXAGGERATED CRANIO ?CAUDAL|CRANIO ?CAUDAL EXAGGERATED": "XCC",
    "CRANIO ?CAUDAL": "CC",
    "MEDIO ?LATERAL OBLIQUE": "MLO",
    "MEDIO ?LATERAL": "ML",
}
DESCRIBED_VIEW = re.compile(rf"\b([LR]?)({'|'.join(VIEW_CODES)}|XCC)\b")
# From the most particular to the least: a protocol may cover the whole exam.
DESCRIPTIONS = ("AcquisitionDeviceProcessingDescription", "SeriesDescription", "ProtocolName")


def text(dataset: Dataset, keyword: str) -> str:
    return str(dataset.get(keyword) or "").strip()


def words(dataset: Dataset, *keywords: str) -> str:
    """The tags' text in capitals, with a space for any punctuation."""
    return re.sub(r"[\W_]+", " ", " ".join(text(dataset, key) for key in keywords).upper())


def is_ultrasound(dataset: Dataset) -> bool:
    return text(dataset, "Modality") == "US" or text(dataset, "SOPClassUID") in ULTRASOUND_CLASSES


def view_codes(dataset: Dataset) -> set[str]:
    """The codes of the view and of its modifiers."""
    views = list(dataset.get("ViewCodeSequence") or [])
    modifiers = [item for view in views for item in view.get("ViewModifierCodeSequence") or []]
    return {text(item, "CodeValue") for item in [*views, *modifiers]}


def view_and_side(dataset: Dataset) -> tuple[str, str]:
    side = text(dataset, "ImageLaterality") or text(dataset, "Laterality")
    view, described_side = _view(dataset)
    return view, side if side in ("L", "R") else "" if side else described_side


def _view(dataset: Dataset) -> tuple[str, str]:
    if is_ultrasound(dataset):
        return "US", ""
    codes, modality = view_codes(dataset), text(dataset, "Modality")
    coded = [view for view, known in VIEW_CODES.items() if codes.intersection(known)]
    if named := next(iter(coded), text(dataset, "ViewPosition")):
        return named, ""
    if modality in X_RAY_MODALITIES:
        for keyword in DESCRIPTIONS:
            if described := _described(words(dataset, keyword)):
                return described
    # A secondary capture could be anything; another modality's name keeps it out of every study.
    return "" if modality in UNNAMED_MODALITIES else modality, ""


def _described(description: str) -> tuple[str, str] | None:
    """The view, if the description names exactly one, and likewise the side."""
    for spelling, view in SPELT_OUT.items():
        description = re.sub(spelling, view, description)
    found = DESCRIBED_VIEW.findall(description)
    if len({view for _, view in found}) != 1:
        return None
    named = [*re.findall(r"\b(?:L|R|LT|RT|LEFT|RIGHT)\b", description), *(s for s, _ in found)]
    sides = {word[0] for word in named if word}
    return found[0][1], sides.pop() if len(sides) == 1 else ""
