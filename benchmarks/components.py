"""Times decoding, the audit, the bootstrap and streaming, each against its reference."""

import contextlib
import io
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pydicom
from PIL import Image

from common import (
    cores,
    hardware,
    measure,
    peak_megabytes,
    print_row,
    seconds,
    synthetic_picture,
    write_pictures,
)
from lesionflow.cache import array_writer, read_rows
from lesionflow.config.hospital import Hospital
from lesionflow.config.jobs import Geometry
from lesionflow.evaluation.estimates import replicates_of
from lesionflow.evaluation.scored import Scored
from lesionflow.images.decode import decode_hospital
from lesionflow.images.duplicates import find_duplicates
from lesionflow.images.index import index_hospital
from lesionflow.images.thumbnails import make_thumbnail
from lesionflow.metrics import decide
from lesionflow.sources import Sources

SIZE = (256, 256)


def _against_serial(name: str, paths: list[Path], serial: float) -> None:
    pd.DataFrame({"patient_id": range(len(paths)), "image": paths}).to_csv("sheet.csv")

    def ours() -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            index_hospital("h", Hospital(sheet="sheet.csv"), Sources(), cores(), Path("index"))
            decode_hospital(
                Geometry(size=SIZE[0], margin=None, orient=False),
                cores(),
                Path("index"),
                Path("out"),
            )

    elapsed = seconds(ours)
    print_row(
        f"Index and decode {len(paths)} {name}",
        elapsed,
        f"serial loop {serial:.2f}",
        serial / elapsed,
    )


def png() -> None:
    paths = write_pictures(Path("png"), 1000, 800, 600)
    loop = seconds(
        lambda: [Image.open(p).convert("L").resize(SIZE, Image.Resampling.BILINEAR) for p in paths]
    )
    _against_serial("PNG files, 800 x 600", paths, loop)


def dicom() -> None:
    paths = [Path(f"{number}.dcm") for number in range(40)]
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.DigitalMammographyXRayImageStorageForPresentation
    dataset.set_pixel_data(
        (synthetic_picture(0, 3328, 4096) * 4095).astype("u2"), "MONOCHROME2", 12
    )
    dataset.WindowCenter, dataset.WindowWidth = 2000, 3000
    for path in paths:
        dataset.save_as(path, enforce_file_format=True)

    def read(path: Path) -> Image.Image:
        file = pydicom.dcmread(path)
        shown = pydicom.pixels.apply_voi_lut(file.pixel_array, file).astype(np.float32)
        return Image.fromarray(shown).resize(SIZE, Image.Resampling.BILINEAR)

    _against_serial("mammograms, 3328 x 4096", paths, seconds(lambda: list(map(read, paths))))


def audit(count: int = 10_000) -> None:
    """In the worst case all textures are alike, so each has its full share of candidates."""
    random, path = np.random.default_rng(0), Path("thumbnails.npy")
    shared = make_thumbnail(Image.fromarray(synthetic_picture(0, 400, 400)).convert("F"), 1)
    with array_writer(path, (count, *shared.shape), np.uint8) as append:
        for _ in range(count):
            append((shared + random.integers(-20, 21, shared.shape)).clip(0, 255))
    hashes = list(map(str, range(count)))
    elapsed = seconds(partial(find_duplicates, partial(read_rows, path), hashes))
    print_row(f"Audit {count:,} images, all alike", elapsed, f"peak {peak_megabytes()} MB", "")


def bootstrap() -> None:
    from sklearn import metrics

    random = np.random.default_rng(0)
    labels = random.integers(2, size=1000)
    risk = (random.random(1000) + 0.3 * labels) / 1.3
    scores = np.column_stack([1 - risk, risk])
    scored = Scored(
        pd.DataFrame({"label": labels.astype(str), "unit": range(1000)}),
        ["0", "1"],
        scores,
        decide(scores),
    )

    def loop() -> None:
        for drawn in random.integers(1000, size=(2000, 1000)):
            metrics.roc_auc_score(labels[drawn], risk[drawn])
            for metric in (
                metrics.accuracy_score,
                metrics.precision_recall_fscore_support,
                metrics.matthews_corrcoef,
            ):
                metric(labels[drawn], scored.calls[drawn])

    ours, reference = seconds(lambda: replicates_of(scored, 2000)), seconds(loop)
    print_row(
        "2,000 resamples of all metrics, 1,000 cases",
        ours,
        f"scikit-learn {reference:.2f}",
        reference / ours,
    )


def streaming() -> None:
    from epochs import settings_of, trainer_for

    settings = settings_of("timm:test_resnet")  # so small a network that reading would show
    settings["training"]["image_size"] = 64
    block = np.random.default_rng(0).normal(size=(1000, 80, 80))
    for count in (10_000, 100_000):
        with array_writer(Path("cache.npy"), (count, 80, 80), np.float16) as append:
            for _ in range(count // len(block)):
                append(block)
        trainer = trainer_for(settings, Path("cache.npy"), count - 100, 100)
        elapsed = seconds(trainer.run_epoch)
        place = "streamed" if trainer.pixels.resident is None else "resident"
        print_row(
            f"An epoch of {count:,} images, {place}",
            elapsed,
            f"{count / elapsed:.0f} images/s, peak {peak_megabytes()} MB",
            "",
        )


BENCHMARKS = {function.__name__: function for function in (png, dicom, audit, bootstrap, streaming)}

if __name__ == "__main__":
    if sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            BENCHMARKS[sys.argv[1]]()
    else:
        print(hardware())
        print_row("What", "Seconds", "Reference", "Ratio")
        for name in BENCHMARKS:
            print(measure([sys.executable, __file__, name], Path.cwd())[2], end="", flush=True)
