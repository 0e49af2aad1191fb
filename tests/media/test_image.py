"""Decoding and resizing against Pillow and Transformers."""

import base64
import io
import random
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps
from transformers.image_transforms import convert_to_rgb

ORIENTATION = 0x0112


def noise(width, height, channels=3):
    pixels = np.random.default_rng(1).integers(0, 256, (height, width, channels), np.uint8)
    return Image.fromarray(pixels)


def picture(mode="RGB"):
    """Smooth as a photo is, and unlike any of its turns."""
    bands = [band.resize((61, 45), Image.BICUBIC) for band in noise(5, 4, 4).split()]
    image = Image.merge("CMYK" if mode == "CMYK" else "RGBA", bands)
    return (
        image.convert(mode) if "A" in mode or mode == "CMYK" else image.convert("RGB").convert(mode)
    )


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def data_url(file):
    return "data:image/png;base64," + base64.b64encode(file).decode()


def assert_read_as_transformers_does(load, file):
    image = Image.open(io.BytesIO(file))
    expected = convert_to_rgb(ImageOps.exif_transpose(image), return_numpy=True)
    error = np.abs(load(data_url(file)) - expected)
    # JPEG leaves the rounding of its transforms to the decoder.
    assert error.max() <= (6 if image.format == "JPEG" else 0)
    assert error.mean() < 0.6


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        *[("PNG", mode, {}) for mode in ["RGB", "RGBA", "L", "LA", "P", "1"]],
        ("PNG", "P", {"transparency": bytes(range(256))}),
        ("PNG", "L", {"transparency": 128}),
        ("PNG", "RGB", {"save_all": True, "append_images": [noise(61, 45)]}),
        *[("JPEG", mode, {}) for mode in ["RGB", "L", "CMYK"]],
        ("JPEG", "RGB", {"subsampling": 0}),
        ("JPEG", "RGB", {"subsampling": 1, "restart_marker_blocks": 2}),
        ("JPEG", "RGB", {"progressive": True}),
        ("JPEG", "RGB", {"keep_rgb": True}),
        *[("WEBP", mode, {"lossless": exact}) for mode in ["RGB", "RGBA"] for exact in [0, 1]],
    ],
)
def test_files_as_people_save_them(load, kind, mode, options):
    assert_read_as_transformers_does(load, saved(picture(mode), kind, **options))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_exif_turns_the_picture_upright(load, kind):
    for orientation in range(10):
        exif = Image.Exif()
        exif[ORIENTATION] = orientation
        assert_read_as_transformers_does(load, saved(picture(), kind, exif=exif))


def test_sixteen_bits_are_scaled(load):
    # Pillow clips them instead, which leaves a white picture.
    grey = np.array(picture("L"))
    file = saved(Image.fromarray(grey.astype(np.uint16) * 257))
    assert (load(data_url(file)) == grey[..., None]).all()


def test_a_jpeg_may_have_a_trailer(load):
    assert_read_as_transformers_does(load, saved(picture(), "JPEG") + b"video \xff\xda")


@pytest.mark.parametrize("resample", [Image.LANCZOS, Image.BILINEAR, Image.BICUBIC])
def test_resizing_gives_pillows_bytes(load, resample):
    draw = random.Random(1)
    sizes = [[draw.randint(1, 90) for _ in range(4)] for _ in range(12)]
    for width, height, *size in [*sizes, (1, 1, 9, 9), (40, 30, 40, 7), (640, 480, 512, 384)]:
        image = noise(width, height)
        resized = load(data_url(saved(image)), size=size, filter=resample)
        assert np.array_equal(resized, image.resize(size, resample)), (width, height, size)


def test_resizing_a_needle(load):
    image = noise(3, 900)
    resized = load(data_url(saved(image)), size=(20, 50), filter=Image.BICUBIC)
    assert np.array_equal(resized, image.resize((20, 50), Image.BICUBIC))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_a_file_that_is_cut_short_is_refused(load, kind):
    thumbnail = saved(noise(2, 2), "JPEG")
    file = saved(noise(60, 60), kind, comment=thumbnail)
    for length in [0, 20, len(file) // 2, len(file) - 100]:
        with pytest.raises(ValueError, match="cannot read the image"):
            load(data_url(file[:length]))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_damaged_bytes_give_a_picture_or_a_refusal(load, kind):
    draw = random.Random(1)
    refused = 0
    for _ in range(20):
        file = bytearray(saved(picture(), kind))
        for _ in range(4):
            file[draw.randrange(200)] = draw.randrange(256)
        try:
            load(data_url(file), max_pixels=100_000)
        except ValueError:
            refused += 1
    assert refused > 0


def test_other_formats_are_named(load):
    with pytest.raises(ValueError, match="image/gif, not JPEG, PNG or WebP"):
        load(data_url(saved(picture(), "GIF")))


@pytest.mark.parametrize("size", [(65_536, 1), (1, 65_536)])
def test_a_vast_side_is_refused(load, size):
    with pytest.raises(ValueError, match="a side may have 65535"):
        load(data_url(saved(Image.new("1", size))))


def test_the_pixel_limit_is_checked_before_decoding(load):
    file = bytearray(saved(picture()))
    load(data_url(file), max_pixels=61 * 45)
    with pytest.raises(ValueError, match="61 x 45 pixels"):
        load(data_url(file), max_pixels=61 * 45 - 1)
    file[16:24] = struct.pack(">II", 60_000, 60_000)
    file[29:33] = struct.pack(">I", zlib.crc32(file[12:29]))
    with pytest.raises(ValueError, match="60000 x 60000 pixels"):
        load(data_url(file))
