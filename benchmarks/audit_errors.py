"""Counts the duplicate audit's false pairs and missed copies, on data that set no threshold.

The thresholds were set on BUSI up to `benign (218)` and `malignant (105)`, on the first 163
mammograms of CDD-CESM, and on synthetic pictures of another seed. All of those are left out here.

    python benchmarks/audit_errors.py PUBLIC_DATA
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from common import print_row
from lookalikes import COPIES, GENERATORS, audited, on_another_machine

SYNTHETIC_COUNT = 400
LAST_TUNED = {"benign": 218, "malignant": 105}


def _busi(data: Path) -> list[Path]:
    return [
        path
        for path in sorted(data.glob("busi/*/*).png"))
        if int(re.findall(r"\d+", path.name)[0]) > LAST_TUNED[path.parent.name]
    ]


def _collections(data: Path) -> Iterator[tuple[str, list[Image.Image]]]:
    def opened(paths: list[Path]) -> list[Image.Image]:
        return [Image.open(path).convert("L") for path in paths]

    random = np.random.default_rng(2)
    mammograms = opened(sorted(data.glob("cdd-cesm/images/*"))[163:])
    yield "BUSI, which holds real copies", opened(_busi(data))
    yield "BrEaST", opened(sorted(data.glob("breast-usg/*/case???.png")))
    yield "CDD-CESM", mammograms
    yield "CDD-CESM, altered", [on_another_machine(picture, random) for picture in mammograms]
    for generate in GENERATORS:
        yield f"Synthetic `{generate.__name__}`", [generate(random) for _ in range(SYNTHETIC_COUNT)]


def report(name: str, pictures: list[Image.Image]) -> None:
    """Each kind of copy is audited beside all the originals, so it must be picked out of them."""
    count, missed, mismatched = len(pictures), [], set()
    for copy in COPIES.values():
        pairs = audited([*pictures, *map(copy, pictures)])
        missed.append(sum((k, k + count) not in pairs for k in range(count)))
        mismatched |= {frozenset({a % count, b % count}) for a, b in pairs if (b - a) % count}
    print_row(name, count, len(mismatched), *missed)


if __name__ == "__main__":
    print_row("Pictures", "Count", "Other pairs", *(f"Missed: {kind}" for kind in COPIES))
    for collection in _collections(Path(sys.argv[1])):
        report(*collection)
