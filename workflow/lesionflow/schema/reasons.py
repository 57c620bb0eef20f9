"""Why a row is left out (`excluded`), cannot be used (`problem`) or deserves a look (`doubt`).

These columns hold a code, or empty text. Details lie beside the code, as in `excluded_detail`.
They may name a patient, so only the code's wording is ever shared.
"""

from __future__ import annotations

from enum import StrEnum, auto
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:  # workers that decode images start sooner without it
    import pandas as pd


class Reason(StrEnum):
    # The file or row does not belong to the hospital's data.
    NOT_AN_IMAGE = auto()
    NO_PIXELS = auto()
    FILE_WITHOUT_ROW = auto()
    FILE_WITHOUT_SIDE = auto()
    ROW_WITHOUT_FILE = auto()
    NO_IMAGE = auto()
    NO_PATIENT = auto()
    CRITERIA_UNMET = auto()
    STRAY_MASK = auto()
    STRAY_ANNOTATION = auto()
    NOT_A_SCAN = auto()
    # A hospital's `keep` lists these kinds of picture by their codes.
    SECONDARY_CAPTURE = auto()
    DOPPLER = auto()
    COLOUR = auto()
    ELASTOGRAPHY = auto()
    RENDERING_3D = auto()
    M_MODE = auto()
    FOR_PROCESSING = auto()
    TOMOSYNTHESIS = auto()
    SYNTHETIC_2D = auto()
    CONTRAST = auto()
    SPOT_OR_MAGNIFIED = auto()
    ROLLED_OR_TANGENTIAL = auto()
    BIOPSY = auto()
    SPECIMEN = auto()
    # It makes no case of the study.
    NO_LABEL = auto()
    NOT_A_CLASS = auto()
    STRADDLES_CUTOFF = auto()
    SUBTYPE_UNDECIDED = auto()
    NO_LESION = auto()
    VIEW_UNKNOWN = auto()
    OTHER_VIEW = auto()
    SIDE_UNKNOWN = auto()
    OTHER_EXAM = auto()
    CASE_INCOMPLETE = auto()
    # No cohort takes it.
    OTHER_DEVICE = auto()
    NOT_IN_SHARED_SPLIT = auto()
    NOT_IN_SUBSET = auto()
    PATIENT_ELSEWHERE = auto()
    PICTURE_ELSEWHERE = auto()
    CONFLICTING_DUPLICATES = auto()
    # Problems, which exclude a row only under `bad_images: exclude`.
    BAD_PICTURE = auto()
    BAD_LESION = auto()
    BAD_SIDE = auto()
    CONTRADICTED = auto()
    # Doubts.
    DIM = auto()
    TURNED = auto()


WORDING: dict[str, str] = {
    Reason.NOT_AN_IMAGE: "file is not a supported image",
    Reason.NO_PIXELS: "DICOM object without an image",
    Reason.FILE_WITHOUT_ROW: "file has no row in the sheet",
    Reason.FILE_WITHOUT_SIDE: "file names no side",
    Reason.ROW_WITHOUT_FILE: "row has no file",
    Reason.NO_IMAGE: "no image named",
    Reason.NO_PATIENT: "no patient id",
    Reason.CRITERIA_UNMET: "inclusion criteria not met",
    Reason.STRAY_MASK: "file named like a mask is no image's mask",
    Reason.STRAY_ANNOTATION: "annotation not used",
    Reason.NOT_A_SCAN: "picture is blank or has two grey levels, like a mask",
    Reason.SECONDARY_CAPTURE: "scanned page or screen capture",
    Reason.DOPPLER: "Doppler image",
    Reason.COLOUR: "Doppler or elastography colour in the picture",
    Reason.ELASTOGRAPHY: "elastography",
    Reason.RENDERING_3D: "3-D rendering or volume",
    Reason.M_MODE: "M-mode image",
    Reason.FOR_PROCESSING: "FOR PROCESSING image",
    Reason.TOMOSYNTHESIS: "tomosynthesis",
    Reason.SPOT_OR_MAGNIFIED: "spot or magnified view",
    Reason.SYNTHETIC_2D: "synthetic 2-D mammogram",
    Reason.CONTRAST: "contrast-enhanced image",
    Reason.ROLLED_OR_TANGENTIAL: "rolled, tangential, cleavage or axillary tail view",
    Reason.BIOPSY: "biopsy or localisation view",
    Reason.SPECIMEN: "image of a specimen",
    Reason.NO_LABEL: "no label",
    Reason.NOT_A_CLASS: "label not among the classes",
    Reason.STRADDLES_CUTOFF: "range straddles the cut-off",
    Reason.SUBTYPE_UNDECIDED: "subtype undecided",
    Reason.NO_LESION: "no lesion mask or box",
    Reason.VIEW_UNKNOWN: "view unknown",
    Reason.OTHER_VIEW: "view not in the study",
    Reason.SIDE_UNKNOWN: "side unknown, though the patient's other images have one",
    Reason.OTHER_EXAM: "from another exam date",
    Reason.CASE_INCOMPLETE: "case lacks a view",
    Reason.OTHER_DEVICE: "device not in the study",
    Reason.NOT_IN_SHARED_SPLIT: "not a case of the study whose split is shared",
    Reason.NOT_IN_SUBSET: "outside this share of the training patients",
    Reason.PATIENT_ELSEWHERE: "patient is in another cohort",
    Reason.PICTURE_ELSEWHERE: "duplicate of a picture in another cohort",
    Reason.CONFLICTING_DUPLICATES: "duplicate pictures with conflicting labels",
    **dict.fromkeys(
        [Reason.BAD_PICTURE, Reason.BAD_LESION, Reason.BAD_SIDE], "image missing or unusable"
    ),
    Reason.CONTRADICTED: "sheet contradicts the image's header",
    Reason.DIM: "a 16-bit file that uses at most 14 bits; see `bit_depth`",
    Reason.TURNED: "turned by EXIF, with its mask or box read in the unturned pixels",
}


def mark(
    rows: pd.DataFrame,
    column: Literal["excluded", "problem"],
    condition: pd.Series,
    reason: Reason | pd.Series,
    detail: str | pd.Series = "",
) -> pd.DataFrame:
    """The rows, with this reason in place of any other where the condition holds."""
    values = {column: reason, f"{column}_detail": detail}
    return rows.assign(**{name: rows[name].mask(condition, new) for name, new in values.items()})


def exclude(
    rows: pd.DataFrame,
    condition: pd.Series,
    reason: Reason | pd.Series,
    detail: str | pd.Series = "",
) -> pd.DataFrame:
    """The rows, with more of them left out. A row keeps the first reason that it was given."""
    return mark(rows, "excluded", condition & (rows["excluded"] == ""), reason, detail)


def in_words(codes: pd.Series) -> pd.Series:
    return codes.map(WORDING).astype(str).fillna("")


def why_excluded(rows: pd.DataFrame) -> pd.Series:
    """Each row's reason with its details, for private files and messages."""
    words, details = in_words(rows["excluded"]), rows["excluded_detail"]
    return words.mask(details != "", words + ": " + details)
