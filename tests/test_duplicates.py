import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps
from scipy.ndimage import maximum_filter, minimum_filter, uniform_filter

from lesionflow.config.jobs import Description, Splitting
from lesionflow.config.root import load
from lesionflow.errors import UserError
from lesionflow.images.agreement import texture_agreement
from lesionflow.images.thumbnails import _over_squares
from lookalikes import COPIES, GENERATORS, audited, half_disc, screen, thinning
from support import Cohorts, config_for, hospital, picture, save


def altered_copy(source, target):
    """Enlarged, brightened and recompressed."""
    with Image.open(source) as image:
        image.resize((150, 125)).point(lambda value: value * 1.2).save(target, "JPEG", quality=70)


@pytest.fixture
def north():
    return hospital("n", 40)


@pytest.mark.parametrize("copy", [shutil.copy, altered_copy])
def test_duplicates_share_a_cohort(north, copy):
    for number in range(20):
        copy(f"n/{number}.png", f"n/{number + 20}.png")
    cohorts = Cohorts(config_for({"north": north}))
    assert all(cohorts.cohort[f"n{k}"] == cohorts.cohort[f"n{k + 20}"] for k in range(20))
    assert cohorts.audit["exact_pairs" if copy is shutil.copy else "near_pairs"] == 20


def test_duplicates_with_conflicting_labels_are_excluded(north):
    altered_copy("n/0.png", "n/1.png")
    cohorts = Cohorts(config_for({"north": north}))
    assert set(cohorts.reason) == {"n0", "n1"}
    assert "conflicting labels" in cohorts.reason["n0"]


def test_an_external_duplicate_leaves_and_development_is_untouched(north):
    alone = Cohorts(config_for({"north": north}))
    south, east = hospital("s", 8, 100), hospital("e", 8, 200)
    altered_copy("n/0.png", "s/1.png")
    altered_copy("s/2.png", "e/2.png")
    cohorts = Cohorts(config_for({"north": north, "south": south, "east": east}))
    assert set(cohorts.reason) == {"s1", "e2"}
    assert alone.cohort.items() < cohorts.cohort.items()


def test_a_split_column_cannot_put_one_picture_in_two_cohorts(north):
    shutil.copy("n/0.png", "n/38.png")
    cohorts = Cohorts(
        config_for({"north": north.assign(split=["train"] * 30 + ["validation"] * 10)})
    )
    assert list(cohorts.reason) == ["n38"]


def test_one_patients_repeated_picture_is_kept(north):
    shutil.copy("n/0.png", "n/2.png")
    north.loc[2, "patient_id"] = "n0"
    assert len(Cohorts(config_for({"north": north})).members) == 40


def test_a_shared_banner_and_frame_do_not_merge_patients(north):
    frame = np.where(picture(999, (160, 192)) > 115, 255, 0).astype(np.uint8)
    for number in range(40):
        frame[30:, 40:170] = picture(number, (130, 130))
        save(frame, f"n/{number}.png")
    assert Cohorts(config_for({"north": north})).members["unit"].nunique() == 40


def generated(generate, count):
    random = np.random.default_rng(0)
    return [generate(random) for _ in range(count)]


@pytest.mark.parametrize("generate", GENERATORS)
def test_what_different_women_share_makes_no_pair(generate):
    assert audited(generated(generate, 40)) == set()


@pytest.mark.parametrize("generate", [half_disc, screen])
@pytest.mark.parametrize("copy", [*COPIES.values(), ImageOps.flip, lambda p: p.rotate(180)])
def test_altered_copies_are_found(generate, copy):
    pictures = generated(generate, 4)
    assert audited([*pictures, *map(copy, pictures)]) == {(k, k + 4) for k in range(4)}


def test_a_copy_is_picked_out_of_hundreds_with_its_outline():
    pictures = generated(thinning, 260)
    assert audited([*pictures, *map(ImageOps.mirror, pictures[:5])]) == {
        (k, k + 260) for k in range(5)
    }


def test_faint_tissue_in_a_deep_picture_tells_copies_from_others():
    y, x = np.indices((256, 256))
    inside = np.hypot(x, y - 128) < 120
    faint = [inside * (60_000.0 + picture(seed, (256, 256))) for seed in range(3)]
    pictures = [Image.fromarray(pixels.astype(np.float32)) for pixels in faint]
    assert audited([*pictures, COPIES["halved"](pictures[1])]) == {(1, 3)}


@pytest.mark.parametrize("slope", [0, 0.5, 1])
def test_lines_alone_are_no_evidence(slope):
    y, x = np.indices((128, 128))
    lines = np.sin((y + slope * x) / 2)
    assert texture_agreement(lines, lines) == 0


def blank_screen():
    shown = screen(np.random.default_rng(0))
    shown.paste(0, (40, 50, 240, 220))
    return np.asarray(shown)


@pytest.mark.parametrize(
    "blank",
    [
        np.tri(80, 96, dtype=np.uint8) * 100 + np.tri(80, 96, -30, dtype=np.uint8) * 100,
        blank_screen(),
    ],
)
def test_equal_pictures_without_tissue_join_no_one(blank):
    north = hospital("n", 12)
    for number in range(4):
        save(blank, f"n/{number}.png")
    assert Cohorts(config_for({"north": north})).members["unit"].nunique() == 12


@pytest.fixture
def two_hospitals():
    return {"north": hospital("n", 12), "south": hospital("s", 6, 100)}


@pytest.mark.parametrize("copy", [shutil.copy, altered_copy])
def test_pairs_ruled_different_are_kept(two_hospitals, copy):
    for original, target in [("n/0", "n/1"), ("n/2", "s/2"), ("n/4", "s/4")]:
        copy(f"{original}.png", f"{target}.png")
    different = [["north n/1.png", "north n/0.png"], ["south  s/2.png", "north n/2.png"]]
    cohorts = Cohorts(config_for(two_hospitals, duplicates={"different": different}))
    assert set(cohorts.reason) == {"s4"}
    assert cohorts.audit["exact_pairs"] + cohorts.audit["near_pairs"] == 1


def test_pairs_ruled_the_same_are_duplicates(two_hospitals):
    same = [
        ["north n/0.png", "north n/1.png"],
        ["north n/2.png", "north n/4.png"],
        ["south s/3.png", "north n/3.png"],
    ]
    cohorts = Cohorts(config_for(two_hospitals, duplicates={"same": same}))
    assert set(cohorts.reason) == {"n0", "n1", "s3"}
    assert cohorts.members.query("patient_id in ['n2', 'n4']")["unit"].nunique() == 1
    assert cohorts.audit["near_pairs"] == 3


@pytest.mark.parametrize(
    ("pair", "message"),
    [
        (["north n/0.png", "north n/1.jpg"], "n/1.jpg: did you mean north n/1.png"),
        (["north n/0.png", "south s/1.png (malignant)"], "did you mean south s/1.png"),
        (["north n/0.png", "east e/1.png"], "its hospital, one of north, south"),
        (["n/0.png", "n/1.png"], "hospital image, hospital image"),
        (["north n/0.png"], "hospital image, hospital image"),
        (["north n/3.png", "north n/2.png"], "both `different` and `same`"),
    ],
)
def test_a_wrong_ruling_is_explained(two_hospitals, pair, message):
    rulings = {"different": [pair], "same": [["north n/2.png", "north n/3.png"]]}
    with pytest.raises(UserError, match=message):
        Cohorts(config_for(two_hospitals, duplicates=rulings))


def test_the_split_is_not_told_of_rulings_on_external_pictures(two_hospitals):
    def told(*same):
        config = load(config_for(two_hospitals, duplicates={"same": list(same)}))
        return Splitting.of(config, config.studies["study"])

    assert told(["north n/0.png", "south s/0.png"], ["south s/1.png", "south s/2.png"]) == told()
    assert told(["north n/0.png", "north n/2.png"]) != told()


def test_folds_inherit_rulings(two_hospitals):
    same = [["north n/0.png", "south s/0.png"], ["north n/1.png", "east e/1.png"]]
    raw = config_for(
        two_hospitals | {"east": hospital("e", 4, 200)},
        development=["north", "south"],
        external=["east"],
        cross_validation={"hold_out": "hospital"},
        duplicates={"same": same},
    )
    assert set(Cohorts(raw, "study.fold2").reason) == {"s0"}
    config = load(raw)
    described = Description.of(config, "study.fold2", config.all_studies()["study.fold2"])
    assert described.study.duplicates.pictures == same[0]


@pytest.mark.parametrize("width", [2, 3, 7, 15])
def test_the_thumbnails_filters_are_scipys(width):
    grey = np.random.default_rng(width).random((40, 40), np.float32)
    assert np.array_equal(_over_squares(np.maximum, grey, width), maximum_filter(grey, width))
    assert np.allclose(_over_squares(np.add, grey, width), uniform_filter(grey, width) * width**2)
    solid = minimum_filter(grey > 0.005, width, mode="constant")
    assert solid.any() and np.array_equal(_over_squares(np.logical_and, grey > 0.005, width), solid)
