"""One lesion gives one box, however its mask was saved."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import colormaps
from PIL import Image
from scipy.ndimage import gaussian_filter

from lesionflow.images.lesions import lesion_box
from lesionflow.images.pictures import BadImage
from support import Cohorts, config_for, hospital, picture, save, write_dicom

Y, X = np.indices((80, 96)) + 0.5
LESION, STRAY = np.hypot(X - 41, Y - 33) < 14, np.hypot(X - 80, Y - 68) < 5
BOX, STRAY_BOX, BOTH = (27, 19, 55, 47), (75, 63, 85, 73), (27, 19, 85, 73)
RED, GREEN, WHITE, BLACK = (255, 0, 0), (0, 255, 0), (255, 255, 255), (0, 0, 0)


def painted(lesion, background, stray=None):
    colours = np.array([background, lesion, lesion if stray is None else stray], np.uint8)
    return colours[LESION + 2 * STRAY * (stray is not None)]


def paletted(indices):
    image = Image.fromarray(indices)
    image.putpalette([*WHITE, *RED, *GREEN])
    image.save("m.png")
    return "m.png"


def soft(values, sigma=1):
    return np.rint(gaussian_filter(values.astype(float), sigma)).astype(np.uint8)


def box(mask, *labels, **fields):
    record = {"path": save(picture(0), "a.png"), "frame": "", "masks": [mask] if mask else []}
    return lesion_box(record | {"mask_labels": labels} | fields)


SAVED = {
    "ones": lambda: save(painted(1, 0), "m.png"),
    "one bit": lambda: save(LESION, "m.png"),
    "16 bits": lambda: save(LESION * np.uint16(1000), "m.png"),
    "on white": lambda: save(painted(0, 255), "m.png"),
    "red on white": lambda: save(painted(RED, WHITE), "m.png"),
    "on clear white": lambda: save(painted((*RED, 255), (*WHITE, 0)), "m.png"),
    "black on clear": lambda: save(painted((*BLACK, 255), (*BLACK, 0)), "m.png"),
    "see-through": lambda: save(painted((*RED, 90), (*BLACK, 0)), "m.png"),
    "grey and alpha": lambda: save(painted((255, 255), (255, 0)), "m.png"),
    "palette": lambda: paletted(painted(1, 0)),
    "cut from the picture": lambda: save(picture(0) * LESION, "m.png"),
    "the picture's alpha": lambda: save(np.dstack([picture(0), painted(255, 0)]), "m.png"),
    "with a stray pixel": lambda: save(LESION | (X + Y == 1), "m.png"),
    "viridis": lambda: save(colormaps["viridis"](LESION * 1.0, bytes=True), "m.png"),
    "jpeg": lambda: save(painted(255, 0), "m.jpg", quality=50),
    "jpeg on white": lambda: save(painted(0, 255), "m.jpg"),
    "jpeg saved again": lambda: save(
        np.asarray(Image.open(save(painted(255, 0), "m.jpg"))), "m.png"
    ),
    "dicom": lambda: write_dicom("m.dcm", painted(255, 0)),
    "dicom of ones, with a window": lambda: write_dicom(
        "m.dcm", painted(1, 0), WindowCenter=128, WindowWidth=20
    ),
}
BLURRED = {
    "blurred": lambda: save(soft(painted(255, 0), 3), "m.png"),
    "blurred alpha": lambda: save(np.dstack([painted(RED, RED), soft(painted(255, 0))]), "m.png"),
    "blurred viridis": lambda: save(colormaps["viridis"](soft(LESION * 255), bytes=True), "m.png"),
    "blurred magma": lambda: save(colormaps["magma"](soft(LESION * 255, 4), bytes=True), "m.png"),
    "viridis jpeg": lambda: save(colormaps["viridis"](LESION * 1.0, bytes=True)[..., :3], "m.jpg"),
    "red jpeg saved again": lambda: save(
        np.asarray(Image.open(save(painted(RED, BLACK), "m.jpg"))), "m.png"
    ),
    "red jpeg": lambda: save(painted(RED, BLACK), "m.jpg"),
    "grey rim": lambda: save(
        np.maximum(painted(255, 0), (np.hypot(X - 41, Y - 33) < 15) * np.uint8(128)), "m.png"
    ),
}
TWO_LABELS = {
    "numbers": (lambda: save(painted(1, 0, 2), "m.png"), "1", "2"),
    "a faint stray": (lambda: save(painted(255, 0, 1), "m.png"), "255", "1"),
    "colours": (lambda: save(painted(RED, BLACK, GREEN), "m.png"), "#ff0000", "#00FF00"),
    "palette": (lambda: paletted(painted(1, 0, 2)), "1", "2"),
    "jpeg": (lambda: save(painted(128, 0, 255), "m.jpg", quality=90), "128", "255"),
    "blurred": (lambda: save(soft(painted(120, 0, 250), 0.6), "m.png"), "120", "250"),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_mask_gives_the_same_box_however_it_is_saved(way):
    assert box(SAVED[way]()) == BOX


@pytest.mark.parametrize("way", BLURRED)
def test_a_soft_edge_is_no_label_and_is_cut_halfway(way):
    assert box(BLURRED[way]()) == pytest.approx(BOX, abs=1)


@pytest.mark.parametrize("way", TWO_LABELS)
def test_several_labels_need_the_config_to_choose(way):
    make, lesion, stray = TWO_LABELS[way]
    with pytest.raises(BadImage, match=r"several labels .* `mask_labels`"):
        box(make())
    assert box(make(), lesion) == pytest.approx(BOX, abs=1)
    assert box(make(), stray) == pytest.approx(STRAY_BOX, abs=1)
    assert box(make(), lesion, stray) == pytest.approx(BOTH, abs=1)
    with pytest.raises(BadImage, match="none of the labels"):
        box(make(), "60")


def test_one_stray_pixel_is_a_label_and_a_second_patch_of_one_label_is_not():
    mask = painted(1, 0)
    mask[75, 90] = 2
    with pytest.raises(BadImage, match=r"several labels \(1, 2\)"):
        box(save(mask, "m.png"))
    assert box(save(painted(255, 0, 255), "m.jpg")) == BOTH


def test_a_speck_counts_beside_the_lesion_or_among_specks():
    assert box(save(LESION | ((X == 57.5) & (Y == 33.5)), "m.png")) == (27, 19, 58, 47)
    assert box(save((X == Y) & (X % 30 == 10.5), "m.png")) == (10, 10, 71, 71)


def test_faint_labels_in_a_jpeg_are_not_passed_over():
    faint = painted(255, 0)
    faint[55:75, 65:85] = 40
    with pytest.raises(BadImage, match="several labels"):
        box(save(faint, "m.jpg"))
    with pytest.raises(BadImage, match="too faint"):
        box(save(painted(3, 0), "m.jpg", quality=95))


def test_mask_labels_let_a_plain_mask_pass_but_not_another_label():
    for lesion, background, wanted in [(0, 255, "2"), (1, 0, "255"), (255, 0, "2")]:
        assert box(save(painted(lesion, background), "m.png"), wanted) == BOX
    for lesion, wanted in [(1, "2"), (255, "128"), (2, "255")]:
        with pytest.raises(BadImage, match="none of the labels"):
            box(save(painted(lesion, 0), "m.png"), wanted)


def test_a_lesion_may_take_up_most_of_the_border_but_a_frame_is_no_background():
    assert box(save((Y < 50) * np.uint8(255), "m.png")) == (0, 0, 96, 50)
    with pytest.raises(BadImage, match="no clear background"):
        box(save(np.pad(painted(255, 0)[1:-1, 1:-1], 1, constant_values=255), "m.png"))


def test_a_picture_given_as_its_own_mask_is_refused():
    with pytest.raises(BadImage, match="no clear background"):
        box(save(picture(0), "m.png"))


def test_a_box_a_little_over_the_edge_is_clipped():
    assert box("", box="-3.4,40,99,84", box_format="xyxy") == (0, 40, 96, 80)


def test_mask_labels_reach_the_crop():
    sheet = hospital("north", 16).assign(mask=save(painted(1, 0, 2), "m.png"))
    [folder] = Cohorts(config_for({"north": sheet}, {"mask_labels": 2}, crop="lesion")).decoded
    assert set(map(tuple, pd.read_parquet(folder / "lesions.parquet").to_numpy()[:, 2:])) == {
        STRAY_BOX
    }
