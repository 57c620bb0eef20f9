"""The columns of the tables that cross from one package to another.

One table runs through the data path. It has a row for each image, and for each file or sheet row
that gives none. Each stage adds columns, and a row that does not belong gains a reason.
"""

from lesionflow.catalog import CASE
from lesionflow.schema.reasons import Reason
from lesionflow.schema.tables import Column, Schema

TEXT = Column(str, "")
WHOLE = Column(int, 0)
NUMBER = Column(float, 0.0)
FLAG = Column(bool, False)
LIST = Column(object, [])
REASON = Column(str, "", frozenset({"", *Reason}))

# What a sheet or a folder says of an image.
LISTED = Schema(
    {
        "patient_id": TEXT,
        "case_id": TEXT,
        "side": TEXT,
        "view": TEXT,
        "device": TEXT,
        "image": TEXT,  # as the user wrote it
        "path": TEXT,  # ready to open
        "frame": TEXT,
        "masks": LIST,  # of paths
        "box": TEXT,
        "row": WHOLE,  # of the main sheet, as the user counts; 0 for none
    }
)
_DESCRIBED = LISTED.plus(
    hospital=TEXT,
    box_format=TEXT,
    mask_labels=LIST,
    bit_depth=WHOLE,
    width=WHOLE,
    height=WHOLE,
    region=LIST,  # left, top, right and bottom of the tissue; empty for the whole picture
    exam_date=TEXT,
    content_hash=TEXT,
    mask_hash=TEXT,
    model_labelled=FLAG,  # whether its outline is a model's, which no one has confirmed
    keeps_colour=FLAG,  # whether `keep` lets it in even with a colour overlay
    included=FLAG,  # by the hospital's own criteria
    excluded=REASON,
    excluded_detail=TEXT,
    problem=REASON,
    problem_detail=TEXT,
)
# <hospital>/images.parquet. A copy or a touch changes `file_state`, so it goes no further.
INDEXED = _DESCRIBED.plus(file_state=TEXT)
# decoded/<geometry>/images.parquet. `slot` is the row of the arrays beside it.
DECODED = _DESCRIBED.plus(
    slot=Column(int, -1), picture_hash=TEXT, doubt=REASON, has_overlay=FLAG, grain=NUMBER
)
# Grouped into cases. `person` names a patient across hospitals, and `split` is the sheet's wish.
CASES = DECODED.plus(raw_label=TEXT, label=TEXT, split=TEXT, person=TEXT)
# `claimed_by` is an external cohort; empty for development.
CLAIMED = CASES.plus(claimed_by=TEXT)
# parts/<part>/rows.parquet. A `unit` is a patient, with all who share a picture with them.
ROWS = CLAIMED.plus(unit=TEXT, cohort=TEXT)

# parts/<part>/members.parquet: the images used, in the order of the cache.
MEMBERS = ROWS.only(
    *CASE, "person", "unit", "label", "cohort", "view", "device", "image", "slot", "picture_hash"
)
# private/cases.parquet, before the user's own columns.
CASE_FACTS = ROWS.only(*CASE, "side", "unit", "label", "cohort")

# parts/<part>/duplicates.parquet. `first` and `second` count through the images compared.
PAIRED = ROWS.only(*CASE, "person", "label", "image", "slot")
PAIRS = Schema({"first": WHOLE, "second": WHOLE, "agreement": NUMBER, "exact": FLAG}).plus(
    **{
        f"{which}_{name}": column
        for which in ("first", "second")
        for name, column in PAIRED.columns.items()
    }
)

# decoded/<geometry>/lesions.parquet, in the stored image's pixels. `position` counts through the
# hospital's rows, since one file may show two lesions.
EDGES = ["left", "top", "right", "bottom"]
DRAWN_EDGES = [f"drawn_{edge}" for edge in EDGES]
LESIONS = Schema({"position": WHOLE, "image": TEXT, **dict.fromkeys(EDGES, NUMBER)})
