from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from PIL import Image

from lesionflow.cache import WHITE
from lesionflow.config.jobs import Geometry
from lesionflow.images.geometry import decode_image
from lesionflow.images.lesions import lesion_box
from lesionflow.images.pictures import BadImage, as_stored, read_header, read_picture
from support import item, picture, region, save, write_dicom

GREY = picture(0)
DEEP = GREY.astype(np.uint16) * 257
RAMP = np.arange(256)


def shown(path, frame=""):
    image, white, _ = read_picture(path, frame)
    return np.asarray(image) / white


def decoded(path, margin=None, orient=False, **fields):
    record = {"path": path, "frame": "", "region": [], "masks": [], "box": "", "view": "US"}
    geometry = Geometry(size=20, margin=margin, orient=orient)
    lesion = None if margin is None else lesion_box(record | {"mask_labels": []} | fields)
    return decode_image(record | fields, lesion, geometry).pixels / WHITE


def compressed(syntax):
    dataset = pydicom.dcmread(write_dicom("a.dcm", GREY))
    dataset.compress(syntax)
    dataset.save_as("a.dcm")
    return "a.dcm"


def deflated():
    dataset = pydicom.dcmread(write_dicom("a.dcm", GREY))
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.DeflatedExplicitVRLittleEndian
    dataset.save_as("a.dcm")
    return "a.dcm"


def encoded(name, contents):
    Path(name).write_bytes(contents)
    return name


def table(entries, first, depth, dtype="<u2"):
    curve = item()
    curve.add_new("LUTDescriptor", "US", [len(entries) % 2**16, first, depth])
    curve.add_new("LUTData", "OW", np.asarray(entries).astype(dtype).tobytes())
    return [curve]


def palette(scale=257, depth=16, dtype="<u2"):
    tags = {}
    for colour in ("Red", "Green", "Blue"):
        tags[f"{colour}PaletteColorLookupTableDescriptor"] = [256, 0, depth]
        tags[f"{colour}PaletteColorLookupTableData"] = (
            (np.arange(255, -1, -1) * scale).astype(dtype).tobytes()
        )
    return write_dicom("a.dcm", 255 - GREY, photometric="PALETTE COLOR", **tags)


ENCODINGS = {
    "png": lambda: save(GREY, "a.png"),
    "rgba": lambda: save(np.dstack([GREY] * 3 + [GREY[::-1]]), "a.png"),
    "16-bit png": lambda: save(DEEP, "a.png"),
    "16-bit tiff": lambda: save(DEEP, "a.tif"),
    "bmp": lambda: save(GREY, "a.bmp"),
    "dicom without extension": lambda: write_dicom("IM0001", GREY),
    "16-bit dicom": lambda: write_dicom("a.dcm", DEEP, 16),
    "12-bit dicom": lambda: write_dicom("a.dcm", np.rint(GREY / 255 * 4095).astype("u2"), 12),
    "signed dicom": lambda: write_dicom("a.dcm", (DEEP.astype(int) - 32768).astype("i2"), 16),
    "monochrome1": lambda: write_dicom("a.dcm", 255 - GREY, photometric="MONOCHROME1"),
    "rgb dicom": lambda: write_dicom("a.dcm", np.dstack([GREY] * 3), photometric="RGB"),
    "ybr dicom": lambda: write_dicom(
        "a.dcm", np.dstack([GREY, *[GREY * 0 + 128] * 2]), photometric="YBR_FULL"
    ),
    "palette": palette,
    "palette of bytes": lambda: palette(1, 8, "u1"),
    "palette of 8 bits in words": lambda: palette(1, 8),
    "palette that overstates its depth": lambda: palette(1, 16),
    "palette that understates its depth": lambda: palette(257, 8),
    "voi table of bytes": lambda: write_dicom(
        "a.dcm", GREY, VOILUTSequence=table(RAMP, 0, 8, "u1")
    ),
    "voi table that overstates its depth": lambda: write_dicom(
        "a.dcm", GREY, VOILUTSequence=table(RAMP * 16, 0, 16)
    ),
    "voi table that understates its depth": lambda: write_dicom(
        "a.dcm", GREY, VOILUTSequence=table(RAMP * 256, 0, 12)
    ),
    "voi table of 65536 entries": lambda: write_dicom(
        "a.dcm", DEEP, 16, VOILUTSequence=table(range(2**16), 0, 16)
    ),
    "voi table from a negative value": lambda: write_dicom(
        "a.dcm", GREY.astype("i2") - 100, 16, VOILUTSequence=table(RAMP, 2**16 - 100, 8)
    ),
    "modality table": lambda: write_dicom(
        "a.dcm", GREY, ModalityLUTSequence=table(RAMP * 16, 0, 12)
    ),
    "window in a functional group": lambda: write_dicom(
        "a.dcm",
        GREY.astype("u2"),
        16,
        SharedFunctionalGroupsSequence=[
            item(FrameVOILUTSequence=[item(WindowCenter=128, WindowWidth=256)])
        ],
    ),
    "inverse": lambda: write_dicom("a.dcm", 255 - GREY, PresentationLUTShape="INVERSE"),
    "monochrome1 and inverse": lambda: write_dicom(
        "a.dcm", 255 - GREY, photometric="MONOCHROME1", PresentationLUTShape="INVERSE"
    ),
    "deflated": deflated,
    "rle": lambda: compressed(pydicom.uid.RLELossless),
    "jpeg 2000": lambda: compressed(pydicom.uid.JPEG2000Lossless),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_one_picture_is_the_same_in_every_encoding(encoding):
    np.testing.assert_allclose(shown(ENCODINGS[encoding]()), GREY / 255, atol=2e-4)


def test_sixteen_bits_keep_their_full_range():
    ramp = np.array([[0, 255, 256, 40000, 65535]], np.uint16)
    np.testing.assert_allclose(shown(save(ramp, "a.png")), ramp / 65535, atol=1e-7)


@pytest.mark.parametrize("channels", [2, 3, 4])
def test_sixteen_bit_colour_keeps_its_low_bits(channels):
    ramp = np.array([[0, 255, 256, 4095, 40000, 65535]] * 5, np.uint16)
    stack = np.dstack([ramp] * channels)
    files = [encoded("a.png", imagecodecs.png_encode(stack))]
    if channels == 3:
        files.append(encoded("a.tif", imagecodecs.tiff_encode(stack, photometric="rgb")))
    for path in files:
        np.testing.assert_allclose(shown(path), ramp / 65535, atol=1e-7)


@pytest.mark.parametrize(("dtype", "air"), [("u2", 0), ("i2", -2000)])
def test_padding_is_black(dtype, air):
    stored = np.array([[air, air + 5, 100, 356]], dtype)
    window = {"WindowCenter": 228.5, "WindowWidth": 257}
    dataset = pydicom.dcmread(write_dicom("a.dcm", stored, 16, "MONOCHROME1", **window))
    dataset.add_new("PixelPaddingValue", "US", air % 2**16)
    dataset.add_new("PixelPaddingRangeLimit", "US", (air + 5) % 2**16)
    dataset.save_as("a.dcm")
    np.testing.assert_allclose(shown("a.dcm"), [[0, 0, 1, 0]], atol=1e-6)


@pytest.mark.parametrize(
    ("down", "across", "tags"),
    [(1, 2, {"PixelAspectRatio": [1, 2]}), (2, 1, {"PixelSpacing": [0.2, 0.1]})],
)
def test_a_lesion_in_oblong_pixels_keeps_its_shape(down, across, tags):
    pixels = np.zeros((80, 96), np.uint8)
    pixels[20:40, 30:50] = 255
    path = write_dicom("a.dcm", pixels[::down, ::across].copy(), **tags)
    box = f"{30 / across} {20 / down} {50 / across} {40 / down}"
    is_lesion = decoded(path, 0.5, box=box, box_format="xyxy") > 0.5
    assert Image.fromarray(is_lesion).getbbox() == (5, 5, 15, 15)


def test_modality_lut_then_first_window_then_inversion():
    stored = np.array([[0, 100, 150, 200, 1023]], np.uint16)
    tags = {
        "RescaleSlope": 2,
        "RescaleIntercept": 100,
        "WindowCenter": [400.5, 9],
        "WindowWidth": [201, 9],
    }
    path = write_dicom("a.dcm", stored, 10, "MONOCHROME1", **tags)
    np.testing.assert_allclose(shown(path), [[1, 1, 0.5, 0, 0]], atol=1e-6)


def test_a_voi_lut_in_raw_bytes_comes_before_windows():
    table = item(LUTDescriptor=[1024, 0, 8])
    table.add_new("LUTData", "OW", (np.arange(1024) // 4).astype("<u2").tobytes())
    tags = {"VOILUTSequence": [table], "WindowCenter": 5, "WindowWidth": 2}
    path = write_dicom("a.dcm", np.array([[0, 400, 1023, 4000]], np.uint16), 12, **tags)
    np.testing.assert_allclose(shown(path), [[0, 100 / 255, 1, 1]], atol=1e-6)


def test_a_cine_loop_decodes_only_the_frame_used():
    dataset = pydicom.dcmread(write_dicom("a.dcm", np.stack([picture(k) for k in range(5)])))
    dataset.compress(pydicom.uid.RLELossless)
    frames = list(pydicom.encaps.generate_frames(dataset.PixelData, number_of_frames=5))
    dataset.PixelData = pydicom.encaps.encapsulate([*frames[:4], b"damaged!"])
    dataset.save_as("a.dcm")
    np.testing.assert_allclose(shown("a.dcm"), picture(2) / 255, atol=1e-6)
    np.testing.assert_allclose(shown("a.dcm", "1"), picture(0) / 255, atol=1e-6)
    with pytest.raises(BadImage, match="from 1 to 5"):
        shown("a.dcm", "6")


@pytest.mark.parametrize(
    ("regions", "expected"),
    [
        ([region(10, 20, 59, 69)], [10, 20, 60, 70]),
        ([region(0, 20, 40, 69), region(50, 20, 96, 69)], [0, 20, 96, 70]),
        ([region(10, 20, 300, 69)], []),
        ([region(10, 20, 59, 69, kind=10)], []),
    ],
)
def test_the_tissue_region_is_used_where_it_fits(regions, expected):
    assert (
        read_header(write_dicom("a.dcm", GREY, SequenceOfUltrasoundRegions=regions))["region"]
        == expected
    )


def test_a_lesion_crop_follows_the_region_and_never_shows_the_banner():
    pixels = np.full((80, 96), 51, np.uint8)
    pixels[:20], pixels[20:30, 40:50] = 255, 102
    crop = decoded(
        save(pixels, "a.png"),
        0.5,
        region=[10, 20, 90, 80],
        box="[40, 20, 10, 10]",
        box_format="xywh",
    )
    expected = np.full((20, 20), 0.2)
    expected[:5], expected[5:15, 5:15] = 0, 0.4
    np.testing.assert_allclose(crop, expected, atol=1e-4)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_masks_and_boxes_follow_exif_rotation(orientation, suffix):
    mask = np.zeros_like(GREY)
    mask[10:30, 50:70] = 255
    exif = Image.Exif()
    exif[274] = orientation
    stored, stored_mask = (as_stored(Image.fromarray(array), orientation) for array in (GREY, mask))
    path = save(np.asarray(stored), f"a.{suffix}", exif=exif)
    lesions = [
        {"masks": [save(np.asarray(stored_mask), "m.png")]},
        {"box": str(stored_mask.getbbox()), "box_format": "xyxy"},
    ]
    if orientation > 4:
        lesions.append({"masks": [save(mask, "upright.png")]})
    for lesion in lesions:
        np.testing.assert_allclose(decoded(path, 0, **lesion), GREY[10:30, 50:70] / 255, atol=1e-4)


def test_masks_of_any_colour_are_united_and_uniform_alpha_is_ignored():
    first, second = np.zeros((2, 80, 96, 4), np.uint8)
    first[..., 3], first[10:15, 50:55, 2], second[25:30, 65:70, 0] = 255, 1, 200
    crop = decoded(save(GREY, "a.png"), 0, masks=[save(first, "1.png"), save(second, "2.png")])
    np.testing.assert_allclose(crop, GREY[10:30, 50:70] / 255, atol=1e-4)


@pytest.mark.parametrize(
    ("lesion", "expected"),
    [
        (lambda: {"masks": [save(GREY * 0, "m.png")]}, "which is empty"),
        (lambda: {"masks": [save(GREY[:9], "m.png")]}, "is 96 by 9 pixels, and not 96 by 80"),
        (
            lambda: {"masks": [save(np.eye(96, 80, dtype=bool), "m.png")]},
            "but its mask m.png is not",
        ),
        (lambda: {"masks": ["absent.png"]}, "does not exist"),
        (lambda: {"box": "50,40,20,20", "box_format": "xyxy"}, "check `box_format`"),
        (lambda: {"box": "50,40,90,70", "box_format": "xywh"}, "check `box_format`"),
        (lambda: {"box": "1,2,3", "box_format": "xywh"}, "not four numbers"),
    ],
)
def test_a_bad_mask_or_box_is_reported(lesion, expected):
    with pytest.raises(BadImage, match=expected):
        decoded(save(GREY, "a.png"), 0, **lesion())


def test_mammograms_can_be_made_to_face_one_way():
    breast = np.where(np.arange(96) < 40, GREY, 0).astype(np.uint8)
    left, right = save(breast, "l.png"), save(breast[:, ::-1], "r.png")
    np.testing.assert_allclose(decoded(right, orient=True, view="CC"), decoded(left), atol=1e-4)
    np.testing.assert_allclose(decoded(right, orient=True, view=""), decoded(left), atol=1e-4)
    np.testing.assert_array_equal(decoded(right, orient=True, view="US"), decoded(right))


def test_huge_and_damaged_files_are_refused_from_their_header():
    Image.new("1", (11000, 10000)).save("huge.png")
    Path("text.png").write_text("not an image")
    for path, expected in [
        ("huge.png", "over the limit"),
        (write_dicom("huge.dcm", GREY, Rows=20000, Columns=20000), "over the limit"),
        ("text.png", "not a readable"),
    ]:
        with pytest.raises(BadImage, match=expected):
            read_header(path)
