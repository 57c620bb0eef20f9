"""The duplicate pairs among a part's images: those that the audit finds, as the user overrules."""

from difflib import get_close_matches

import pandas as pd

from lesionflow.config.duplicates import Duplicates, as_shown, hospital_of
from lesionflow.errors import refuse
from lesionflow.images.decode import THUMBNAILS, DecodedImages
from lesionflow.images.duplicates import find_duplicates
from lesionflow.schema.columns import PAIRED, PAIRS

SIDES = ["first", "second"]


def _names(images: pd.DataFrame) -> pd.Series:
    """What the check page calls each picture."""
    return (images["hospital"] + " " + images["image"]).map(as_shown)


def _refuse_unknown(rulings: Duplicates, decoded: DecodedImages) -> None:
    """A name may be any picture of its hospital, since a fold or a `where` leaves some out."""
    unknown = []
    for hospital in decoded.folders:
        if named := [name for name in rulings.pictures if hospital_of(name) == hospital]:
            known = set(_names(decoded.table(hospital)))
            unknown += [
                name + "".join(f": did you mean {m}?" for m in get_close_matches(name, known, 1))
                for name in named
                if name not in known
            ]
    refuse(
        "`duplicates` names pictures that their hospital does not have",
        unknown,
        "Write the hospital, a space and the image as on the check page, without the label.",
    )


def _positions(pairs: list[tuple[str, str]], names: pd.Series) -> set[tuple[int, int]]:
    """Where the named pairs lie, earlier image first. Several rows may share one file."""
    rows = names.groupby(names).indices if pairs else {}
    return {
        (min(a, b), max(a, b))
        for one, other in pairs
        for a in rows.get(one, [])
        for b in rows.get(other, [])
    }


def _overruled(
    found: pd.DataFrame, rulings: Duplicates, names: pd.Series, first_new: int
) -> pd.DataFrame:
    """A pair that only the user calls the same has an `agreement` of 0."""
    audited = set(zip(found["first"], found["second"], strict=True))
    same = {pair for pair in _positions(rulings.same, names) if pair[1] >= first_new}
    kept = (audited | same) - _positions(rulings.different, names)
    pairs = pd.DataFrame(sorted(kept), columns=SIDES, dtype=int)
    return pairs.merge(found, how="left").fillna({"agreement": 0.0})


def duplicate_pairs(
    images: pd.DataFrame, decoded: DecodedImages, rulings: Duplicates, first_new: int = 0
) -> pd.DataFrame:
    """Duplicates between different patients, side by side. One patient may repeat a picture."""
    _refuse_unknown(rulings, decoded)
    places = images[["hospital", "slot"]]
    found = find_duplicates(
        lambda positions: decoded.read(places.iloc[positions], THUMBNAILS),
        images["picture_hash"].tolist(),
        first_new,
    )
    found = _overruled(found, rulings, _names(images), first_new)
    first, second = (images.iloc[found[side]].reset_index(drop=True) for side in SIDES)
    pairs = found.assign(exact=first["picture_hash"] == second["picture_hash"]).join(
        [first[PAIRED.names].add_prefix("first_"), second[PAIRED.names].add_prefix("second_")]
    )
    return PAIRS.check(pairs[first["person"] != second["person"]])
