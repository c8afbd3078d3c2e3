"""Pictures of every kind give the pixels that Pillow gives."""

import numpy as np
import pytest
from PIL import Image, ImageOps

from harness import pliant
from tiny_sam import save_checkpoint


@pytest.fixture(scope="module")
def redraw(tmp_path_factory):
    """With no boxes, the drawing is the picture as pliant read it."""
    model = save_checkpoint(tmp_path_factory.mktemp("pictures") / "sam")

    def run(path, status=0, suffix=".png"):
        output = path.with_name("drawn" + suffix)
        done = pliant("segment", path, "--boxes", "[]", "--model", model, "-o", output, status=status)
        return np.asarray(Image.open(output)).astype(int) if status == 0 else done.stderr

    return run


def photo(mode="RGB"):
    coarse = np.random.default_rng(0).integers(0, 256, (6, 9, 4), np.uint8)
    picture = Image.merge("RGBA", [band.resize((53, 38), Image.BICUBIC) for band in Image.fromarray(coarse).split()])
    return picture.convert(mode) if "A" in mode else picture.convert("RGB").convert(mode)


def as_pillow_reads(path):
    return np.asarray(ImageOps.exif_transpose(Image.open(path)).convert("RGBA"))[..., :3]


KINDS = [
    ("JPEG", "RGB", {}),
    ("JPEG", "RGB", {"progressive": True}),
    ("JPEG", "RGB", {"subsampling": 0, "restart_marker_rows": 1}),
    ("JPEG", "L", {}),
    ("JPEG", "CMYK", {}),
    *(("PNG", mode, {}) for mode in ["RGB", "RGBA", "L", "LA", "P", "1"]),
    ("PNG", "P", {"transparency": 3, "bits": 4}),
    ("WEBP", "RGB", {}),
    ("WEBP", "RGBA", {"lossless": True}),
    *(("BMP", mode, {}) for mode in ["RGB", "RGBA", "L", "P", "1"]),
]


@pytest.mark.parametrize(("kind", "mode", "options"), KINDS)
def test_kinds(redraw, tmp_path, kind, mode, options):
    path = tmp_path / "named wrongly é.jpg"
    photo(mode).save(path, kind, **options)
    np.testing.assert_allclose(redraw(path), as_pillow_reads(path), rtol=0, atol=1 if kind == "JPEG" else 0)


@pytest.mark.parametrize(
    ("mode", "options"),
    [*(("RGB", {"subsampling": kind}) for kind in range(3)), ("RGB", {"restart_marker_blocks": 7}), ("CMYK", {})],
)
def test_a_jpeg_that_threads_share_has_no_seams(redraw, tmp_path, mode, options):
    noise = np.random.default_rng(0).integers(0, 256, (413, 531, 3), np.uint8)
    path = tmp_path / "large.jpg"
    Image.fromarray(noise).convert(mode).save(path, quality=95, **options)
    np.testing.assert_allclose(redraw(path), as_pillow_reads(path), rtol=0, atol=1)


def test_sixteen_bits_are_scaled(redraw, tmp_path):
    grey = np.asarray(photo("L"))
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    np.testing.assert_array_equal(redraw(tmp_path / "deep.png"), np.dstack([grey] * 3))


@pytest.mark.parametrize(
    ("kind", "orientation", "byte_order"),
    [*(("JPEG", orientation, "<>"[orientation % 2]) for orientation in range(10)), ("PNG", 6, ">"), ("WEBP", 8, "<")],
)
def test_exif_rotation(redraw, tmp_path, kind, orientation, byte_order):
    exif = Image.Exif()
    exif.endian = byte_order
    exif.update({0x010F: "a maker", 0x0112: orientation})
    photo().save(tmp_path / "photo", kind, exif=exif)
    np.testing.assert_allclose(redraw(tmp_path / "photo"), as_pillow_reads(tmp_path / "photo"), rtol=0, atol=1)


@pytest.mark.parametrize(
    ("kind", "options"), [("JPEG", {}), ("JPEG", {"progressive": True}), ("PNG", {}), ("WEBP", {}), ("BMP", {})]
)
def test_a_truncated_picture_is_refused(redraw, tmp_path, kind, options):
    path = tmp_path / "photo"
    photo().save(path, kind, **options)
    path.write_bytes(path.read_bytes()[:-100])
    assert f"cannot read {path}: it is truncated" in redraw(path, status=2)


def test_other_kinds_are_named(redraw, tmp_path):
    for kind in ["GIF", "TIFF", "PDF"]:
        photo().save(tmp_path / "photo.jpg", kind)
        assert f"is a {kind}" in redraw(tmp_path / "photo.jpg", status=2)


def test_a_drawing_may_be_a_jpeg(redraw, tmp_path):
    photo().save(tmp_path / "photo.png")
    assert np.abs(redraw(tmp_path / "photo.png", suffix=".JPG") - photo()).mean() < 3
