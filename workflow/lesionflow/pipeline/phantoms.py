"""Synthetic ultrasound and mammography phantoms, with simulated labels and readers.

Ultrasound shows whether a lesion shadows, which gives its TIL level. Mammography shows whether it
is calcified. The four subtypes are the combinations, so neither modality alone can tell them.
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
Random = np.random.Generator


def _lesion(random: Random) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's distance from a lesion, 1 at its edge, and the band behind the lesion."""
    y, x = np.indices((HEIGHT, WIDTH))
    across = (x - random.uniform(0.3, 0.7) * WIDTH) / random.uniform(14, 22)
    down = (y - random.uniform(0.3, 0.5) * HEIGHT) / random.uniform(11, 16)
    lobes = 1 + 0.1 * np.sin(
        random.integers(3, 7) * np.arctan2(down, across) + random.uniform(0, 6)
    )
    distance = np.hypot(across, down) / lobes
    return distance, (np.abs(across) < 0.8) & (down > 0) & (distance > 1)


def _tissue(random: Random, grain: tuple[float, float]) -> np.ndarray:
    pattern = gaussian_filter(random.normal(size=(HEIGHT, WIDTH)), grain)
    return np.asarray(pattern / pattern.std())


def _ultrasound(random: Random, shadows: bool, device: str) -> tuple[np.ndarray, np.ndarray]:
    scanner = np.random.default_rng(zlib.crc32(device.encode()))
    gain, grain = scanner.uniform(0.8, 1.2), scanner.uniform(0.6, 1.1)
    distance, behind = _lesion(random)
    strength = random.normal(1 if shadows else -1, 0.4)
    echo = 0.42 * np.exp(0.12 * _tissue(random, (2, 9)))
    echo *= np.where(distance < 1, 0.45 * np.exp(-0.6 * strength), np.exp(-0.5 * strength * behind))
    speckle = np.hypot(*(_tissue(random, (grain * 0.6, grain * 1.4)) for _ in range(2))) / 1.25
    return gain * gaussian_filter(echo, 1) * speckle**0.5, distance < 1


def _mammogram(random: Random, calcified: bool) -> tuple[np.ndarray, np.ndarray]:
    distance, _ = _lesion(random)
    density = 0.3 + 0.04 * _tissue(random, (4, 4)) + 0.03 * _tissue(random, (0.8, 0.8))
    specks = (random.random((HEIGHT, WIDTH)) < (0.06 if calcified else 0.002)) & (distance < 1)
    return density + gaussian_filter(0.15 * (distance < 1) + 4.0 * specks, 1), distance < 1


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
        random = np.random.default_rng([settings.seed, zlib.crc32(folder.name.encode()), number])
        patient, subtype = f"synthetic-{number + 1:04d}", number % len(SUBTYPES)
        calcified, shadows = (bool(bit) for bit in divmod(subtype, 2))
        device = settings.devices[random.integers(len(settings.devices))]
        facts = {
            "patient_id": patient,
            "til": f"{random.integers(15, 70) if shadows else random.integers(1, 11)}%",
            "subtype": SUBTYPES[subtype],
            "age": int(random.normal(52 - 4 * shadows, 10)),
        }
        for view in settings.views:
            is_ultrasound = view == "US"
            pixels, mask = (
                _ultrasound(random, shadows, device)
                if is_ultrasound
                else _mammogram(random, calcified)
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
