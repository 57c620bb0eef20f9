"""Synthetic ultrasound and mammography phantoms, with simulated labels and readers.

Ultrasound shows how dark a lesion is, and mammography how calcified. The four subtypes tend to the
four combinations, so neither modality alone can tell them. They overlap, and TIL follows darkness
only in part, so no model can be perfect.

Two flaws give the audit something to find: the first patient's pictures are the same in every
hospital, and the second patient has no labels.
"""

import zlib
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, PngImagePlugin
from scipy.ndimage import gaussian_filter

from lesionflow.config.hospital import Phantoms
from lesionflow.config.recipes import SUBTYPES
from lesionflow.files import write_csv

HEIGHT, WIDTH = 112, 128
READER_ACCURACY = (0.6, 0.7, 0.8)
REFERRED, UNLABELLED = 0, 1
# Standard deviations. The best possible model gets about 85% of subtypes, and a TIL AUC near 0.86.
OVERLAP, TIL_CHANCE = 0.7, 1.15
Random = np.random.Generator


def _lesion(random: Random) -> np.ndarray:
    """Each pixel's distance from a lesion's centre, 1 at its edge."""
    y, x = np.indices((HEIGHT, WIDTH))
    across = (x - random.uniform(0.3, 0.7) * WIDTH) / random.uniform(14, 22)
    down = (y - random.uniform(0.3, 0.7) * HEIGHT) / random.uniform(11, 16)
    lobes = 1 + 0.1 * np.sin(
        random.integers(3, 7) * np.arctan2(down, across) + random.uniform(0, 6)
    )
    return np.asarray(np.hypot(across, down) / lobes)


def _tissue(random: Random, grain: tuple[float, float]) -> np.ndarray:
    pattern = gaussian_filter(random.normal(size=(HEIGHT, WIDTH)), grain)
    return np.asarray(pattern / pattern.std())


def _ultrasound(random: Random, darkness: float, device: str) -> tuple[np.ndarray, np.ndarray]:
    scanner = np.random.default_rng(zlib.crc32(device.encode()))
    gain, grain = scanner.uniform(0.96, 1.04), scanner.uniform(0.6, 1.1)
    distance = _lesion(random)
    echo = 0.3 * np.exp(0.12 * _tissue(random, (2, 9)) - 0.6 * darkness * (distance < 1))
    speckle = np.hypot(*(_tissue(random, (grain * 0.6, grain * 1.4)) for _ in range(2))) / 1.25
    return gain * gaussian_filter(echo, 1) * speckle**0.5, distance < 1


def _mammogram(random: Random, calcium: float) -> tuple[np.ndarray, np.ndarray]:
    distance = _lesion(random)
    density = 0.3 + 0.04 * _tissue(random, (4, 4)) + 0.03 * _tissue(random, (0.8, 0.8))
    specks = (random.random((HEIGHT, WIDTH)) < 0.015 * np.exp(calcium)) & (distance < 1)
    return density + gaussian_filter(0.15 * (distance < 1) + 2.5 * specks, 1), distance < 1


def _save(pixels: np.ndarray, path: Path) -> None:
    label = PngImagePlugin.PngInfo()
    label.add_text("Description", "synthetic phantom, not a patient")
    Image.fromarray(np.rint(pixels.clip(0, 1) * 255).astype(np.uint8)).save(
        path, pnginfo=label, compress_level=1
    )


def make_phantoms(settings: Phantoms, folder: Path) -> None:
    """Generate a synthetic hospital: images, masks, sheet.csv and readers.csv."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    rows, calls = [], []
    for number in range(settings.patients):
        origin = "" if number == REFERRED else folder.name
        random = np.random.default_rng([settings.seed, zlib.crc32(origin.encode()), number])
        patient, subtype = f"synthetic-{number + 1:04d}", number % len(SUBTYPES)
        is_calcified, is_dark = (bool(bit) for bit in divmod(subtype, 2))
        device = settings.devices[int(random.random() * len(settings.devices))]
        darkness = random.normal(1 if is_dark else -1, OVERLAP)
        infiltration = random.normal(darkness, TIL_CHANCE)
        calcium = random.normal(1 if is_calcified else -1, OVERLAP)
        labels = {
            "til": f"{np.clip(10.5 * np.exp(0.7 * infiltration), 1, 90):.0f}%",
            "subtype": SUBTYPES[subtype],
        }
        facts = {
            "patient_id": patient,
            **({} if number == UNLABELLED else labels),
            "age": int(random.normal(51 - 2 * infiltration, 10)),
        }
        for view in settings.views:
            is_ultrasound = view == "US"
            pixels, mask = (
                _ultrasound(random, darkness, "" if number == REFERRED else device)
                if is_ultrasound
                else _mammogram(random, calcium)
            )
            files = {
                "image": f"images/{patient}-{view}.png",
                "mask": f"images/{patient}-{view}-mask.png",
            }
            _save(pixels, folder / files["image"])
            _save(mask.astype(float), folder / files["mask"])
            rows.append(
                facts
                | files
                | {
                    "view": view,
                    "device": device if is_ultrasound else "synthetic mammography unit",
                }
            )
        for reader, accuracy in enumerate(READER_ACCURACY, 1):
            call = subtype if random.random() < accuracy else (subtype + random.integers(1, 4)) % 4
            calls.append([patient, f"simulated reader {reader}", SUBTYPES[call], 5 * reader])
    write_csv(
        folder / "readers.csv",
        pd.DataFrame(calls, columns=["patient_id", "reader", "call", "experience"]),
    )
    write_csv(folder / "sheet.csv", pd.DataFrame(rows))
