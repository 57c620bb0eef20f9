"""What a DICOM header says a picture is, other than plain B-mode or a routine mammogram.

Most such pictures are taken because a lesion looks suspicious, so they give the label away.
"""

import re

from pydicom import Dataset

from lesionflow.images.views import (
    UNNAMED_MODALITIES,
    VIEW_CODES,
    is_ultrasound,
    text,
    view_codes,
    words,
)
from lesionflow.schema.reasons import Reason

STORAGE = "1.2.840.10008.5.1.4.1.1."
CAPTURE_CLASSES = tuple(STORAGE + n for n in ("7", "7.1", "7.2", "7.3", "7.4"))
ULTRASOUND_VOLUME_CLASS, RAW_MAMMOGRAM_CLASS = STORAGE + "6.2", STORAGE + "1.2.1"
TOMOSYNTHESIS_CLASSES = STORAGE + "13.1."

# PS3.3 C.8.5.6.1.1: the fourth value of an ultrasound's ImageType is a hexadecimal bit map.
M_MODE_BIT, RENDERING_BIT, TISSUE_CHARACTERISATION_BIT = 0x2, 0x40, 0x200
DOPPLER_BITS = 0x4 | 0x8 | 0x10 | 0x20 | 0x100
# PS3.3 C.8.5.5.1: the format and data type of an ultrasound region, and of its pixels.
TWO_DIMENSIONAL, M_MODE_FORMAT = 1, 2
TISSUE, DOPPLER_DATA_TYPES, TISSUE_CLASSIFICATION = 1, {2, 3, 4}, 0xA

# PS3.16 CID 4014 and 4015.
SPECIMEN_CODES = {"127457009", "G-8310"}
SPOT_AND_MAGNIFICATION_CODES = {"399055006", "R-102D7", "399163009", "R-102D6"}
ROLLED_AND_TANGENTIAL_CODES = {
    *("399197002", "R-102D3", "399226006", "R-102D4", "414493004", "R-102CA"),
    *("415670009", "R-102C9", "399110001", "R-102C2"),
    *("399161006", "R-102D2", "399011000", "R-102D1"),  # cleavage and axillary tail
}
LEAST_MAGNIFICATION = 1.4  # a routine view has about 1.1, and a magnified one 1.5 or more
# ImageType's terms in PS3.3 C.8.11.7.1.4, and vendors' words there or in a description.
BIOPSY = (
    r"STEREO\w*|(PRE|POST) ?FIRE|\w*BI[OÓ]PS[IY]\w*|BX|FNA[BC]?|TOMO SCOUT"
    r"|POST ?(MARKER|CLIP|WIRE)|(CLIP|MARKER|WIRE|SEED) (PLACEMENT|CHECK)"
    r"|(WIRE|NEEDLE|SEED) ?LOC|LO[CK]ALI[SZ]ATION|DRAHTMARKIERUNG"
)
SPECIMEN = r"SPECIMENS?|PR(AE?|Ä)PARAT\w*"
SYNTHETIC = r"(GENERATED|INSIGHT|INTELLIGENT) 2D|[CS] ?VIEW|V PREVIEW|SYNTHE\w+"
CONTRAST = (
    r"SUBTRACTION|ADDITION|RECOMBINED|HIGH ENER\w*|INSIGHT CEM|(GALA[CK]TO|DU[CK]TO)GRA\w+"
    r"|DES(?= ?$| [LR]? ?(CC|MLO?)\b)"  # dual-energy subtraction, but not as in "des seins"
)
ANALYSIS = r"RESULTS?|REPORT|HEAT ?MAP|(?<!WITH )(?<!\bW )CAD"
# What follows these in an exam's name is only a part of the exam.
ADDITIONS = r"[+&]|\b(?:W|WITH|WITHOUT|AND|OR|INCL\w*|PRE|PRIOR|BEFORE|MIT|UND|AVEC|ET|CON)\b"
SPOT_OR_MAGNIFIED = r"SPOT|MAG|MAGNIF\w+|[LR]?[SM](CC|MLO)"


def _says(pattern: str, description: str) -> bool:
    return re.search(rf"\b({pattern})\b", description) is not None


def regions(dataset: Dataset) -> list[Dataset]:
    return list(dataset.get("SequenceOfUltrasoundRegions") or [])


def tissue_panes(dataset: Dataset) -> list[Dataset]:
    return [
        region
        for region in regions(dataset)
        if region.get("RegionSpatialFormat") == TWO_DIMENSIONAL
        and region.get("RegionDataType") == TISSUE
    ]


def kinds_of(dataset: Dataset, view: str) -> list[str]:
    """Every kind that the picture is of, so that keeping one kind lets no other in."""
    found = _ultrasound_kinds(dataset) if is_ultrasound(dataset) else _x_ray_kinds(dataset)
    found[Reason.SECONDARY_CAPTURE] = _is_page_or_screen(dataset, view)
    return [kind.value for kind, applies in found.items() if applies]


def _mode_bits(dataset: Dataset) -> int | None:
    fourth = "".join(list(dataset.get("ImageType") or [])[3:4]).strip()
    return int(fourth, 16) if re.fullmatch("[0-9A-Fa-f]{4}", fourth) else None


def _ultrasound_kinds(dataset: Dataset) -> dict[Reason, bool]:
    def declared(keyword: str) -> set[int]:
        return {region.get(keyword) for region in regions(dataset)}

    # A series often holds a whole exam, B-mode included. So its name counts only for what it is
    # mainly about, and not for Doppler and elastography, which show in the pixels.
    subject = re.split(ADDITIONS, text(dataset, "SeriesDescription").upper().replace("_", " "))[0]
    bit_map, image_type = _mode_bits(dataset), words(dataset, "ImageType")
    bits = bit_map or 0
    # Scanners also raise this flag for any image that is stored through a palette.
    is_flagged = (
        bit_map is None
        and dataset.get("UltrasoundColorDataPresent")
        and text(dataset, "PhotometricInterpretation") != "PALETTE COLOR"
    )
    return {
        Reason.ELASTOGRAPHY: bool(bits & TISSUE_CHARACTERISATION_BIT)
        or TISSUE_CLASSIFICATION in declared("PixelComponentDataType")
        or _says(r"ELASTO\w*", image_type),
        Reason.DOPPLER: bool(
            bits & DOPPLER_BITS or declared("RegionDataType") & DOPPLER_DATA_TYPES or is_flagged
        ),
        Reason.RENDERING_3D: bool(bits & RENDERING_BIT)
        or text(dataset, "SOPClassUID") == ULTRASOUND_VOLUME_CLASS,
        Reason.M_MODE: bool(bits & M_MODE_BIT) or M_MODE_FORMAT in declared("RegionSpatialFormat"),
        Reason.SPECIMEN: _says(SPECIMEN, subject),
        Reason.BIOPSY: _says(BIOPSY, subject),
        Reason.CONTRAST: _says("CEUS|CONTRAST.ENHANCED", subject)
        or words(dataset, "ContrastBolusAgent").strip() not in ("", "NO", "NONE", "N A"),
    }


def _x_ray_kinds(dataset: Dataset) -> dict[Reason, bool]:
    storage, codes = text(dataset, "SOPClassUID"), view_codes(dataset)
    image_type = words(dataset, "ImageType")
    described = words(
        dataset,
        *("ImageType", "ViewPosition", "BodyPartExamined"),
        *("SeriesDescription", "AcquisitionDeviceProcessingDescription"),
    )
    with_paddle = f"{described} {words(dataset, 'PaddleDescription')}"
    is_synthetic = _says(SYNTHETIC, words(dataset, "ImageType", "SeriesDescription"))
    is_tomosynthesis = (
        storage.startswith(TOMOSYNTHESIS_CLASSES)
        or _says(r"TOMO(?! 2D| SCOUT)\w*", image_type)  # TOMO_2D is a combined exam's 2-D exposure
        or _says("TOMOSYNTHESIS (RECONSTRUCTION|PROJECTION|IMAGE|SLICE)S?", described)
    )
    magnification = dataset.get("EstimatedRadiographicMagnificationFactor") or 1
    return {
        Reason.FOR_PROCESSING: text(dataset, "PresentationIntentType") == "FOR PROCESSING"
        or storage == RAW_MAMMOGRAM_CLASS,
        Reason.SPECIMEN: bool(codes & SPECIMEN_CODES) or _says(SPECIMEN, described),
        Reason.BIOPSY: _says(BIOPSY, with_paddle),
        Reason.SYNTHETIC_2D: is_synthetic,
        Reason.TOMOSYNTHESIS: is_tomosynthesis and not is_synthetic,
        # The low-energy exposure of a contrast exam is read as an ordinary mammogram.
        Reason.CONTRAST: _says(CONTRAST, words(dataset, "ImageType", "SeriesDescription"))
        or (_says("POST CONTRAST", image_type) and not _says(r"LOW ENER\w*", image_type)),
        Reason.SPOT_OR_MAGNIFIED: bool(codes & SPOT_AND_MAGNIFICATION_CODES)
        or _says(SPOT_OR_MAGNIFIED, with_paddle)
        or float(magnification) >= LEAST_MAGNIFICATION,
        Reason.ROLLED_OR_TANGENTIAL: bool(codes & ROLLED_AND_TANGENTIAL_CODES),
    }


def _shows_tissue(dataset: Dataset, view: str) -> bool:
    return view in VIEW_CODES or bool(regions(dataset))


def is_bare_capture(dataset: Dataset, view: str) -> bool:
    """Whether it is stored as a secondary capture, with no sign that it shows tissue."""
    return text(dataset, "SOPClassUID") in CAPTURE_CLASSES and not _shows_tissue(dataset, view)


def _is_page_or_screen(dataset: Dataset, view: str) -> bool:
    conversion, image_type = text(dataset, "ConversionType"), words(dataset, "ImageType")
    if conversion in ("SD", "DRW") or _says("REPORT|WORKSHEET", image_type):
        return True  # SD is a scanned document, and DRW a drawing
    is_capture = text(dataset, "SOPClassUID") in CAPTURE_CLASSES
    if is_capture and _says(ANALYSIS, words(dataset, "SeriesDescription")):
        return True  # a program's marks, on a copy that keeps the view's tags
    if _shows_tissue(dataset, view):
        return False
    if is_ultrasound(dataset) and _mode_bits(dataset) == 0:  # no imaging mode at all
        return True
    has_no_modality = text(dataset, "Modality") in UNNAMED_MODALITIES and not view
    is_copied = bool(conversion) or _says(r"SECONDARY", image_type)
    is_screen = _says(r"SCREEN ?(SAVE|SHOT|CAPTURE)", image_type)
    return has_no_modality or is_screen or (is_copied and is_bare_capture(dataset, view))
