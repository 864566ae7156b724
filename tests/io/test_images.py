import json
import struct
import zlib

import imagecodecs
import numpy as np
import PIL
import pytest
import tifffile
from numpy.testing import assert_array_equal
from packaging.version import Version
from PIL import Image, ImageOps
from scipy.io import savemat

from sedge import io

RNG = np.random.default_rng(0)
RGB = RNG.integers(0, 256, (24, 40, 3), dtype=np.uint8)
DEEP = RNG.integers(0, 2**16, (24, 40, 6), dtype=np.uint16)
STACK = RNG.integers(0, 2**12, (20, 36, 48), dtype=np.uint16)


@pytest.mark.parametrize(
    "name", ["a.png", "a.bmp", "a.ppm", "a.webp", "a.jp2", "a.tif"]
)
def test_lossless_formats_give_the_same_writable_pixels(tmp_path, name):
    Image.fromarray(RGB).save(tmp_path / name, lossless=True)
    image = io.read_image(tmp_path / name)
    assert_array_equal(image, RGB, strict=True)
    assert image.flags.writeable and image.flags.c_contiguous
    assert io.read_header(tmp_path / name).shape == (24, 40)


@pytest.mark.parametrize("real", ["PNG", "TIFF"])
def test_content_counts_and_not_the_extension(tmp_path, real):
    Image.fromarray(RGB).save(tmp_path / "снимок 1.JPG", real)
    assert_array_equal(io.read_image(tmp_path / "снимок 1.JPG"), RGB)


@pytest.mark.parametrize(("n_stored", "n_read"), [(1, 1), (2, 1), (3, 3), (4, 3)])
def test_16_bit_png_keeps_its_bits_and_loses_alpha(tmp_path, n_stored, n_read):
    path = tmp_path / "a.png"
    path.write_bytes(imagecodecs.png_encode(DEEP[..., :n_stored].copy().squeeze()))
    assert_array_equal(io.read_image(path), DEEP[..., :n_read].squeeze(), strict=True)


def test_16_bit_pgm_and_jpeg_2000(tmp_path):
    pgm, jp2 = tmp_path / "a.pgm", tmp_path / "a.jp2"
    pgm.write_bytes(b"P5 40 24 65535\n" + DEEP[..., 0].astype(">u2").tobytes())
    jp2.write_bytes(imagecodecs.jpeg2k_encode(DEEP[..., :3].copy(), reversible=True))
    assert_array_equal(io.read_image(pgm), DEEP[..., 0], strict=True)
    assert_array_equal(io.read_image(jp2), DEEP[..., :3], strict=True)


@pytest.mark.parametrize("name", ["a.png", "a.gif", "a.tif", "a.bmp"])
def test_palettes_become_colours(tmp_path, name):
    picture = Image.fromarray(RGB).quantize(9)
    picture.save(tmp_path / name)
    assert_array_equal(io.read_image(tmp_path / name), picture.convert("RGB"))


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.pbm"])
def test_one_bit_becomes_black_and_white(tmp_path, name):
    mask = RGB[..., 0] > 128
    Image.fromarray(mask).save(tmp_path / name)
    assert_array_equal(
        io.read_image(tmp_path / name), mask * np.uint8(255), strict=True
    )


@pytest.mark.parametrize(("name", "error"), [("a.tif", 0), ("a.jpg", 4)])
def test_cmyk_becomes_rgb(tmp_path, name, error):
    Image.fromarray(RGB).convert("CMYK").save(
        tmp_path / name, **({"quality": 100} if error else {})
    )
    assert np.abs(io.read_image(tmp_path / name) - RGB.astype(int)).max() <= error


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_alpha_is_dropped_or_blended(tmp_path, name):
    alpha = np.full((24, 40), 255, np.uint8)
    alpha[:, :10] = 0
    Image.fromarray(np.dstack([RGB, alpha])).save(tmp_path / name)
    assert_array_equal(io.read_image(tmp_path / name), RGB)
    blended = io.read_image(tmp_path / name, background=1)
    assert (blended[:, :10] == 255).all()
    assert_array_equal(blended[:, 10:], RGB[:, 10:])
    with pytest.raises(ValueError, match="background must be from 0"):
        io.read_image(tmp_path / name, background=255)


def test_ink_on_a_transparent_layer_is_visible(tmp_path):
    layer = np.zeros((24, 40, 4), np.uint8)
    layer[10, :, 3] = 255
    Image.fromarray(layer).save(tmp_path / "a.png")
    assert_array_equal(io.read_image(tmp_path / "a.png")[..., 0], 255 - layer[..., 3])


def test_a_measurement_tagged_as_alpha_is_not_lost_silently(tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, DEEP[..., :4], photometric="rgb")
    with pytest.raises(ValueError, match=r"looks like a measurement.*alpha='data'"):
        io.read_image(path)
    assert_array_equal(io.read_image(path, alpha="data"), DEEP[..., :4])
    assert_array_equal(io.read_image(path, alpha="transparency"), DEEP[..., :3])
    tifffile.imwrite(
        path, DEEP[..., :4], photometric="minisblack", planarconfig="contig"
    )
    assert_array_equal(io.read_image(path), DEEP[..., :4])


@pytest.mark.parametrize("orientation", range(9))
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
def test_exif_rotation_is_applied(tmp_path, name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(RGB).save(tmp_path / name, exif=exif)
    with Image.open(tmp_path / name) as opened:
        expected = np.asarray(ImageOps.exif_transpose(opened))
    assert_array_equal(io.read_image(tmp_path / name), expected)
    assert io.read_header(tmp_path / name).shape == expected.shape[:2]


@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "zstd", "packbits"])
@pytest.mark.parametrize(
    "options", [{}, {"tile": (16, 16)}, {"byteorder": ">"}, {"bigtiff": True}]
)
def test_tiff_codecs_and_layouts(tmp_path, compression, options):
    planes = np.moveaxis(DEEP, -1, 0)
    for planarconfig, data in [("contig", DEEP), ("separate", planes)]:
        tifffile.imwrite(
            tmp_path / "a.tif",
            data,
            photometric="minisblack",
            planarconfig=planarconfig,
            compression=compression,
            **options,
        )
        assert_array_equal(io.read_image(tmp_path / "a.tif"), DEEP, strict=True)


@pytest.mark.parametrize("n_bands", [2, 6])
def test_bands_saved_with_tifffiles_defaults(tmp_path, n_bands):
    tifffile.imwrite(tmp_path / "a.tif", DEEP[..., :n_bands])
    assert_array_equal(io.read_image(tmp_path / "a.tif"), DEEP[..., :n_bands])


def test_tiff_values_keep_their_meaning(tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, RGB[..., 0], photometric="miniswhite")
    assert_array_equal(io.read_image(path), 255 - RGB[..., 0])
    tifffile.imwrite(path, STACK[0].astype(np.int16) - 1000)
    assert io.read_image(path).min() == int(STACK[0].min()) - 1000
    heights = np.array([[-9999, 3.5], [4, 5]], np.float32)
    tifffile.imwrite(path, heights, extratags=[(42113, "s", 0, "-9999")])
    assert_array_equal(io.read_image(path), [[np.nan, 3.5], [4, 5]])
    tifffile.imwrite(
        path, np.full((32, 32, 3), (200, 50, 20), np.uint8), compression="jpeg"
    )
    assert np.abs(io.read_image(path) - np.array([200, 50, 20])).max() <= 2
    tifffile.imwrite(path, RGB, photometric="cielab")
    with pytest.raises(ValueError, match="CIELAB; save it as RGB"):
        io.read_image(path)


def test_imagej_lookup_table_is_only_a_tint(tmp_path):
    green = np.zeros((3, 256), np.uint16)
    green[1] = np.arange(256) * 256
    tifffile.imwrite(tmp_path / "a.tif", RGB[..., 0], imagej=True, colormap=green)
    assert_array_equal(io.read_image(tmp_path / "a.tif"), RGB[..., 0])


@pytest.mark.parametrize(
    ("axes", "options"),
    [
        ("ZCYX", {"imagej": True}),
        ("ZCYX", {"imagej": True, "truncate": True}),
        ("ZCYX", {"ome": True}),
        ("CZYX", {"ome": True}),
    ],
)
def test_microscope_channels_are_bands_and_slices_are_pages(tmp_path, axes, options):
    volume = STACK[:10].reshape(5, 2, 36, 48)
    stored = volume if axes == "ZCYX" else volume.swapaxes(0, 1)
    tifffile.imwrite(tmp_path / "a.tif", stored, metadata={"axes": axes}, **options)
    assert_array_equal(
        list(io.read_pages(tmp_path / "a.tif")), np.moveaxis(volume, 1, -1)
    )


def test_previews_and_pyramid_levels_are_not_pages(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(RGB, metadata=None)
        tiff.write(RGB[::2, ::2], subfiletype=1, metadata=None)
        tiff.write(RGB[::5, ::7], subfiletype=1, metadata=None)
    assert_array_equal(io.read_image(tmp_path / "a.tif"), RGB)
    first, preview = Image.fromarray(RGB), Image.fromarray(RGB[::2, ::2])
    first.save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[preview])
    assert io.read_image(tmp_path / "a.jpg").shape == RGB.shape


def write_appended(path, pages):
    for page in pages:
        tifffile.imwrite(path, page, append=True)


def write_frames(path, pages):
    first, *others = map(Image.fromarray, pages)
    first.save(path, save_all=True, append_images=others)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.tif", tifffile.imwrite),
        ("a.tif", write_appended),
        ("a.tif", write_frames),
        ("a.tif", io.write_pages),
        ("a.png", write_frames),
        ("a.npy", np.save),
    ],
)
def test_a_stack_is_never_its_first_page(tmp_path, name, write):
    path = tmp_path / name
    stack = STACK.astype(np.uint8) if name == "a.png" else STACK
    write(path, stack)
    with pytest.raises(ValueError, match=r"stack of 20 pages.*page=.*read_pages"):
        io.read_image(path)
    assert io.read_header(path).n_pages == 20
    assert_array_equal(list(io.read_pages(path)), stack)
    assert_array_equal(io.read_image(path, page=-1), stack[-1])
    with pytest.raises(ValueError, match="from 0 to 19"):
        io.read_image(path, page=20)


def test_pages_of_mixed_sizes_keep_their_order(tmp_path):
    pages = [STACK[0], STACK[1, :11], STACK[2], STACK[3, ::2, ::2]]
    io.write_pages(tmp_path / "a.tif", pages)
    for read, written in zip(io.read_pages(tmp_path / "a.tif"), pages, strict=True):
        assert_array_equal(read, written)


def test_arrays_from_numpy_and_matlab(tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(DEEP.astype(">u2")))
    savemat(tmp_path / "a.mat", {"cube": DEEP, "gain": 2.0, "note": "text"})
    for name in ["a.npy", "a.mat"]:
        assert_array_equal(io.read_image(tmp_path / name), DEEP, strict=True)
    savemat(tmp_path / "a.mat", {"left": RGB, "right": RGB})
    with pytest.raises(ValueError, match="holds left, right; save one array"):
        io.read_image(tmp_path / "a.mat")


@pytest.mark.parametrize(
    "array",
    [np.array([[{}]]), np.zeros(5), np.zeros((0, 3)), np.zeros((3, 3), complex)],
)
def test_arrays_that_are_no_images(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(ValueError, match=r"Cannot read .*a\.npy"):
        io.read_image(tmp_path / "a.npy")


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "a.npy", "a.mat", "a.bmp"])
@pytest.mark.parametrize("share", [0, 0.01, 0.6])
def test_a_cut_off_file_is_named(tmp_path, name, share):
    path = tmp_path / name
    io.write_image(path, RGB)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match=f"Cannot read .*{name}"):
        io.read_image(path)


@pytest.mark.parametrize(
    "options", [{}, {"imagej": True}, {"ome": True}, {"metadata": None}]
)
@pytest.mark.parametrize("write", [tifffile.imwrite, "by page"])
def test_a_cut_off_stack_is_not_a_shorter_one(tmp_path, options, write):
    path = tmp_path / "a.tif"
    if write == "by page":
        io.write_pages(path, STACK)
    else:
        write(path, STACK, **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ValueError, match="Cannot read"):
        list(io.read_pages(path))


def test_the_pixel_limit_comes_before_decoding_and_can_be_raised(tmp_path):
    path = tmp_path / "a.png"
    io.write_image(path, RGB)
    with pytest.raises(ValueError, match=r"40 x 24 pixels.*max_pixels.* to 960"):
        io.read_image(path, max_pixels=959)
    assert io.read_image(path, max_pixels=960).shape == RGB.shape
    data = path.read_bytes()
    chunk = b"IHDR" + struct.pack(">II", 90_000, 90_000) + data[24:29]
    path.write_bytes(
        data[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + data[33:]
    )
    assert io.read_header(path).shape == (90_000, 90_000)
    with pytest.raises(ValueError, match="past the limit of 250,000,000"):
        io.read_image(path)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.gif"])
def test_pillows_own_limit_neither_applies_nor_changes(tmp_path, monkeypatch, name):
    Image.fromarray(RGB).save(tmp_path / name)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert io.read_image(tmp_path / name).shape == RGB.shape
    assert Image.MAX_IMAGE_PIXELS == 10


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("junk", [b"", b"\xff\xff", b"\x00junk\xff\x00"])
def test_a_jpeg_has_its_own_size_whatever_its_header_holds(tmp_path, progressive, junk):
    path, thumbnail = tmp_path / "a.jpg", tmp_path / "thumbnail.jpg"
    Image.fromarray(RGB[:3, :5]).save(thumbnail)
    comment = thumbnail.read_bytes() + b"\xff"
    Image.fromarray(RGB).save(path, progressive=progressive, comment=comment)
    data = path.read_bytes()
    end = data.index(comment) + len(comment)
    path.write_bytes(data[:end] + junk + data[end:])
    with Image.open(path) as expected:
        assert_array_equal(io.read_image(path, max_pixels=RGB.size), expected)
    with pytest.raises(ValueError, match="past the limit"):
        io.read_image(path, max_pixels=100)


@pytest.mark.skipif(
    Version(PIL.__version__) < Version("13.1"), reason="Pillow has no limit for AVIF"
)
def test_an_avif_past_pillows_limit_names_the_remedy(tmp_path, monkeypatch):
    Image.new("RGB", (320, 256)).save(tmp_path / "a.avif")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100_000)
    with pytest.raises(ValueError, match="MAX_IMAGE_PIXELS to 163_840"):
        io.read_image(tmp_path / "a.avif")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 163_840)
    assert io.read_image(tmp_path / "a.avif").shape == (256, 320, 3)


def test_stack_bands_keeps_the_meaning_of_each_dtype():
    joined = io.stack_bands([RGB, DEEP[..., 0]])
    assert_array_equal(
        joined, np.dstack([RGB * np.uint16(257), DEEP[..., 0]]), strict=True
    )
    joined = io.stack_bands([RGB, np.full((24, 40), -7.5)])
    np.testing.assert_allclose(joined[3, 4], [*RGB[3, 4] / 255, -7.5], rtol=1e-6)
    assert io.stack_bands([RGB, RGB]).dtype == np.uint8
    with pytest.raises(ValueError, match="one height and width"):
        io.stack_bands([RGB, RGB[1:]])


def test_pngsuite(data_dir):
    files = io.list_files(data_dir / "formats/pngsuite/png")
    assert len(files) == 161
    for path in files:
        image = np.atleast_3d(io.read_image(path))
        listed = json.loads((path.parent.parent / f"json/{path.stem}.json").read_text())
        expected = np.reshape(listed, (*image.shape[:2], 4))
        assert image.dtype == (np.uint16 if path.stem.endswith("16") else np.uint8)
        assert (image == expected[..., :3]).all(), path.name


def test_real_exif_orientations(data_dir):
    upright = io.read_image(data_dir / "formats/exif/Landscape_1.jpg")[::8, ::8]
    for path in io.list_files(data_dir / "formats/exif"):
        difference = io.read_image(path)[::8, ::8] - upright.astype(int)
        assert np.abs(difference).mean() < 4, path.name


def test_real_files_of_other_formats(data_dir):
    images = {
        p.name: io.read_image(p) for p in io.list_files(data_dir / "formats/pillow")
    }
    assert len(images) == 20
    for name, image in images.items():
        if name.startswith("16bit"):
            assert image.dtype == np.uint16 and image[0, 0] == 480
        elif name.startswith("hopper."):
            assert np.abs(image - images["hopper.png"].astype(int)).mean() < 8, name
        elif "cmyk" in name:
            with Image.open(data_dir / "formats/pillow" / name) as opened:
                assert np.abs(image - np.asarray(opened.convert("RGB"), int)).max() <= 1
        elif name.endswith("16bit_RGB.tiff"):
            assert_array_equal(image >> 8, images["tiff_16bit_RGB_target.png"])
    assert (
        images["hopper_16bit.pgm"].dtype == images["12in16bit.tif"].dtype == np.uint16
    )
