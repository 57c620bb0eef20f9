"""Leaves out the kinds of picture that a hospital's `keep` does not let in."""

import pandas as pd

from lesionflow.config.hospital import Hospital
from lesionflow.schema.reasons import Reason, exclude

COLOURFUL_KINDS = {Reason.DOPPLER, Reason.ELASTOGRAPHY, Reason.RENDERING_3D}


def admit_kinds(images: pd.DataFrame, hospital: Hospital) -> pd.DataFrame:
    """Go by the headers, and note which pictures may have colour once they are decoded."""
    kept = set[str](hospital.keep)
    if hospital.sheet and not hospital.is_export:  # someone chose each of these files
        kept.add(Reason.SECONDARY_CAPTURE)
    unwanted = [next((kind for kind in kinds if kind not in kept), "") for kinds in images["kinds"]]
    reasons = pd.Series(unwanted, images.index, str)
    images = exclude(images, reasons != "", reasons)
    if Reason.SECONDARY_CAPTURE not in kept:
        # A capture that says no more may be a converted scan, but not beside the scanner's own.
        is_native = (images["view"] != "") & ~images["is_bare_capture"] & (images["excluded"] == "")
        has_native = is_native.groupby([images["patient_id"], images["view"]]).transform("any")
        images = exclude(images, images["is_bare_capture"] & has_native, Reason.SECONDARY_CAPTURE)
    keeps_all = bool(kept & {Reason.COLOUR, Reason.DOPPLER})
    keeps_colour = [keeps_all or bool(COLOURFUL_KINDS & set(kinds)) for kinds in images["kinds"]]
    return images.assign(keeps_colour=keeps_colour)


def exclude_overlays(images: pd.DataFrame) -> pd.DataFrame:
    """Go by the pixels. This waits for the study, which says what an image with no view is."""
    is_overlaid = images["has_overlay"] & ~images["keeps_colour"] & (images["view"] == "US")
    return exclude(images, is_overlaid, Reason.COLOUR)
