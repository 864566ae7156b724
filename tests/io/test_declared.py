"""What a file declares arrives in the Raster, and options replace what it does not."""

import gzip
import struct
import sys
import zipfile
import zlib
from io import BytesIO, StringIO

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image
from scipy.io import savemat

import sedge
from sedge import io
from sedge.io._formats import open_image

RNG = np.random.default_rng(0)
RGB = RNG.integers(1, 256, (32, 48, 3), dtype=np.uint8)
GREY = RGB[..., 0]
HOLE = np.zeros((32, 48), bool)
HOLE[16:, :32] = True


def tiff(array, nodata=None, **options):
    file = BytesIO()
    tags = [] if nodata is None else [(42113, "s", 0, str(nodata))]
    tifffile.imwrite(file, array, extratags=tags, **options)
    return file.getvalue()


def saved(array, kind, **options):
    file = BytesIO()
    Image.fromarray(array).save(file, kind, **options)
    return file.getvalue()


def npy(array):
    file = BytesIO()
    np.save(file, array)
    return file.getvalue()


def mat(**variables):
    file = BytesIO()
    savemat(file, variables)
    return file.getvalue()


def png_chunk(kind, data):
    return len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4)


def stored(data):
    with open_image(data) as file:
        return file.read(None)


@pytest.mark.parametrize(
    ("dtype", "nodata"),
    [
        ("u1", 0),
        ("u2", 65535),
        ("i2", -32768),
        ("u4", 2**32 - 1),
        ("f4", -9999.9),
        ("f4", -3.4028234663852886e38),
        ("f8", float("nan")),
    ],
)
@pytest.mark.parametrize("is_sparse", [False, True])
def test_no_data_is_missing_in_every_dtype(dtype, nodata, is_sparse):
    image = GREY.astype(dtype)
    image[HOLE] = nodata
    tiles = [image[y : y + 16, x : x + 16] for y in (0, 16) for x in (0, 16, 32)]
    if is_sparse:
        tiles[3:5] = None, None
    data = tiff(iter(tiles), nodata, shape=image.shape, dtype=dtype, tile=(16, 16))
    raster = io.read_raster(data)
    assert_array_equal(raster.missing, HOLE)
    assert_array_equal(raster.pixels[~HOLE], image[~HOLE], strict=True)
    assert not io.read_edge_map(data)[HOLE].any()


def test_one_band_of_no_data_counts_unless_it_is_a_shade_of_8_bits():
    image = RGB.copy()
    image[HOLE, 2] = 0
    assert io.read_raster(tiff(image, 0)).missing is None
    assert io.read_raster(tiff(image.astype("u2"), 0)).missing is None
    image = np.where(image == 0, -999, image.astype("i2"))
    assert io.read_raster(tiff(image, -999, photometric="rgb")).missing[HOLE].all()


@pytest.mark.parametrize(
    ("dtype", "nodata"),
    [("u1", 0), ("u2", 0), ("u2", 65535), ("u2", 9999), ("f4", 0), ("f4", -9999)],
)
def test_a_tag_an_option_and_a_raster_mark_the_same_pixels(dtype, nodata, tmp_path):
    image = RGB.astype(dtype)
    image[HOLE, 2] = image[:2] = nodata
    io.write_image(tmp_path / "a.npy", image)
    [given] = io.read_aligned(tmp_path / "a.npy", nodata=nodata)
    expected = sedge.Raster(image, nodata=nodata).find_missing()
    tagged = io.read_raster(tiff(image, nodata, photometric="rgb"))
    assert_array_equal(tagged.find_missing(), expected)
    assert_array_equal(given.find_missing(), expected)


def test_options_that_cannot_apply_are_refused(tmp_path):
    io.write_image(path := tmp_path / "a.png", RGB)
    for nodata in 300, -1, 0.5, np.nan:
        with pytest.raises(ValueError, match="uint8, in which no pixel can be"):
            next(io.read_aligned(path, nodata=nodata))
    for read in io.read_image, io.read_raster, io.read_aligned, io.read_volume:
        with pytest.raises(ValueError, match="no alpha to be used"):
            next(read(path, alpha="data"))
    io.write_image(tmp_path / "b.npy", GREY.astype("u2"))
    next(io.read_aligned(path, [tmp_path / "b.npy"], nodata=300))


def test_lerc_keeps_nan_in_a_mask():
    tiles = [
        imagecodecs.lerc_encode(np.float32(GREY[top : top + 16]), masks=~hole)
        for top, hole in zip((0, 16), np.split(HOLE, 2), strict=True)
    ]
    options = {"shape": GREY.shape, "dtype": "f4", "rowsperstrip": 16}
    image = io.read_image(tiff(iter(tiles), compression="lerc", **options))
    assert_array_equal(image, np.where(HOLE, np.nan, GREY))


def test_gdal_masks_within_and_beside_the_file(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(RGB, metadata=None)
        file.write(~HOLE, photometric="mask", subfiletype=4, metadata=None)
    (tmp_path / "b.png").write_bytes(saved(RGB, "PNG"))
    (tmp_path / "b.png.msk").write_bytes(tiff(~HOLE * np.uint8(255)))
    for name in ["a.tif", "b.png"]:
        assert_array_equal(io.read_raster(tmp_path / name).missing, HOLE)


def test_world_file_and_gdal_notes(tmp_path):
    (tmp_path / "a.png").write_bytes(saved(GREY * ~HOLE, "PNG"))
    (tmp_path / "a.pgw").write_text("10\n0\n0\n-10\n505\n995\n")
    (tmp_path / "a.png.aux.xml").write_text(
        '<PAMDataset><SRS>PROJCS["UTM",AUTHORITY["EPSG","32633"]]</SRS>'
        "<PAMRasterBand><NoDataValue>0</NoDataValue></PAMRasterBand></PAMDataset>"
    )
    raster = io.read_raster(tmp_path / "a.png")
    assert_array_equal(raster.missing, HOLE)
    assert raster.georeference.transform == (10, 0, 500, 0, -10, 1000)
    assert (raster.pixel_size, raster.unit) == ((10, 10), "m")
    (tmp_path / "a.pgw").write_text("")
    with pytest.raises(ValueError, match=r"a\.pgw does not hold six numbers"):
        io.read_header(tmp_path / "a.png")


def test_geojp2_places_the_image_and_its_transparent_rim_is_no_silhouette():
    place = BytesIO()
    tags = [(33550, "d", 3, (10, 10, 0)), (33922, "d", 6, (0, 0, 0, 500, 900, 0))]
    tifffile.imwrite(place, GREY[:1, :1], extratags=tags)
    box = b"uuid" + bytes.fromhex("b14bf8bd083d4b43a5ae8cd7d5a6ce03") + place.getvalue()
    plain = saved(np.dstack([RGB, ~HOLE * np.uint8(255)]), "JPEG2000")
    start = plain.index(b"jp2c") - 4
    data = plain[:start] + (len(box) + 4).to_bytes(4) + box + plain[start:]
    raster = io.read_raster(data, alpha="transparency")
    assert raster.georeference.transform == (10, 0, 500, 0, -10, 900)
    assert_array_equal(raster.missing, HOLE)
    assert not raster.is_cut_out


@pytest.mark.parametrize(("shade", "backdrop"), [(30, 255), (220, 0)])
def test_a_cut_out_lies_on_a_contrasting_backdrop(shade, backdrop):
    image = np.dstack([np.where(HOLE[..., None], RGB, shade), ~HOLE * np.uint8(255)])
    raster = io.read_raster(saved(image, "PNG"))
    assert raster.is_cut_out
    assert_array_equal(raster.missing, HOLE)
    assert_array_equal(raster.pixels[..., 1], np.where(HOLE, backdrop, shade))
    assert io.read_raster(saved(image, "PNG"), background=0.5).missing is None


def test_the_silhouette_is_an_edge_and_nothing_outside_it():
    radius = np.hypot(*np.indices((96, 96)) - 47.5)
    hidden = RNG.integers(0, 256, (12, 12, 3)).repeat(8, 0).repeat(8, 1)
    image = np.dstack(
        [np.where(radius[..., None] < 30, 90, hidden), (radius < 30) * 255]
    )
    raster = io.read_raster(saved(image.astype(np.uint8), "PNG"))
    edges = sedge.load_pretrained().detect(raster)
    assert edges[np.abs(radius - 30) < 1].mean() > 0.4
    assert not edges[radius > 33].any()


def test_a_transparent_colour_is_missing():
    image = np.where(HOLE[..., None], np.uint8([0, 255, 0]), RGB)
    data = saved(image, "PNG", transparency=(0, 255, 0))
    assert_array_equal(io.read_raster(data).missing, HOLE)


def test_a_tiffs_fourth_band_is_kept_until_someone_says_what_it_is():
    image = np.dstack([RGB, GREY * ~HOLE])
    data = tiff(image)
    raster = io.read_raster(data)
    assert raster.bands == ("red", "green", "blue", "alpha-or-data")
    assert_array_equal(raster.pixels, image)
    assert raster.missing is None
    assert io.read_raster(data, alpha="data").bands[-1] == "data"
    assert_array_equal(io.read_raster(data, alpha="transparency").missing, HOLE)
    with pytest.raises(ValueError, match="transparency or data"):
        io.stack_bands([raster, GREY])
    image[..., 3] = 0
    assert_array_equal(io.read_raster(tiff(image)).pixels, image)
    image[..., 3] = 255
    assert_array_equal(io.read_raster(tiff(image)).pixels, RGB)
    with pytest.raises(ValueError, match="Pass one of the two"):
        io.read_raster(data, alpha="data", background=1)


def test_premultiplied_colours_are_recovered():
    image = np.dstack([np.rint(RGB * (128 / 255)), np.full(GREY.shape, 128)])
    data = tiff(image.astype(np.uint8), photometric="rgb", extrasamples=["assocalpha"])
    assert_allclose(io.read_image(data), RGB, atol=1)


def test_jpeg_in_tiff_with_separate_bands():
    planes = np.full((3, 32, 48), [[[200]], [[50]], [[20]]], np.uint8)
    # As libtiff does, leave out the JFIF segment that follows the first marker.
    strips = [bytes(imagecodecs.jpeg8_encode(plane)) for plane in planes]
    strips = [strip[:2] + strip[20:] for strip in strips]
    options = {"shape": planes.shape, "dtype": "u1", "planarconfig": "separate"}
    options["photometric"] = "minisblack"
    data = bytearray(tiff(iter(strips), compression="jpeg", metadata=None, **options))
    with tifffile.TiffFile(BytesIO(data)) as file:
        data[file.pages[0].tags["PhotometricInterpretation"].valueoffset] = 2  # RGB
        data[file.pages[0].tags["ExtraSamples"].offset] += 100  # some other tag
    assert_allclose(io.read_image(data), np.moveaxis(planes, 0, 2), atol=1)


def test_jpeg_2000_keeps_values_and_bands():
    def encoded(array, **options):
        return imagecodecs.jpeg2k_encode(array, reversible=True, **options)

    twelve_bits = GREY.astype(np.uint16) * 16
    raster = io.read_raster(encoded(twelve_bits, bitspersample=12))
    assert_array_equal(raster.pixels, twelve_bits, strict=True)
    assert raster.bit_depth == 12
    signed = GREY.astype(np.int16) - 100
    assert_array_equal(io.read_image(encoded(signed)), signed, strict=True)
    for n_bands in [4, 6]:
        image = np.dstack([RGB, RGB])[..., :n_bands].copy()
        for container in ["jp2", "j2k"]:
            data = encoded(image, codecformat=container)
            assert_array_equal(io.read_raster(data).pixels, image)


@pytest.mark.parametrize("max_value", [4095, 65535])
def test_ppm_keeps_16_bits(max_value):
    image = RGB.astype(np.uint16) * 16
    binary = b"P6 48 32 %d\n" % max_value + image.astype(">u2").tobytes()
    plain = f"P3 48 32 {max_value}\n# a\n" + " ".join(map(str, image.flat))
    for data in [binary, plain.encode()]:
        assert_array_equal(io.read_image(data), image, strict=True)
    assert io.read_raster(binary).bit_depth == {4095: 12, 65535: None}[max_value]
    with pytest.raises(ValueError, match="cut off"):
        io.read_image(binary[:-2])


def test_few_bits_are_scaled_for_images_but_not_for_labels():
    labels = GREY % 16
    packed = labels[:, ::2] * 16 + labels[:, 1::2]
    png = (
        b"\x89PNG\r\n\x1a\n"
        + png_chunk(b"IHDR", struct.pack(">2I5B", 48, 32, 4, 0, 0, 0, 0))
        + png_chunk(b"IDAT", zlib.compress(np.pad(packed, [(0, 0), (1, 0)]).tobytes()))
        + png_chunk(b"IEND", b"")
    )
    nibbles = bytearray(tiff(packed, metadata=None))
    with tifffile.TiffFile(BytesIO(nibbles)) as file:
        nibbles[file.pages[0].tags["BitsPerSample"].valueoffset] = 4
        nibbles[file.pages[0].tags["ImageWidth"].valueoffset] = 48
    for data in [png, nibbles, b"P5 48 32 15\n" + labels.tobytes()]:
        assert_array_equal(stored(data).pixels[..., 0], labels)
        assert_array_equal(io.read_image(data), labels * 17)


def test_lossy_compression_is_known():
    rgba = np.dstack([RGB, GREY])
    assert stored(saved(RGB, "WEBP")).is_lossy
    assert stored(saved(rgba, "WEBP")).is_lossy
    assert stored(saved(RGB, "JPEG2000", irreversible=True)).is_lossy
    assert stored(
        tiff(RGB, compression="webp", compressionargs={"lossless": False})
    ).is_lossy
    assert not stored(saved(rgba, "WEBP", lossless=True)).is_lossy
    assert not stored(saved(RGB, "JPEG2000")).is_lossy


@pytest.mark.parametrize("compression", ["raw", "group3", "group4"])
@pytest.mark.parametrize("photometric", [0, 1])
def test_white_is_white_for_images_and_edge_maps(compression, photometric):
    tags = {262: photometric, 274: 6}
    data = saved(HOLE, "TIFF", compression=compression, tiffinfo=tags)
    assert_array_equal(io.read_image(data) > 0, np.rot90(HOLE, -1))
    assert_array_equal(io.read_edge_map(data), np.rot90(HOLE, -1))


def test_white_is_zero_as_tifffile_writes_it():
    for read in [io.read_image, io.read_edge_map]:
        assert_array_equal(read(tiff(HOLE)) > 0, HOLE)
        assert_array_equal(read(tiff(GREY, photometric="miniswhite")), 255 - GREY)


@pytest.mark.parametrize("save", [tiff, npy])
@pytest.mark.parametrize("n_slices", [3, 4])
def test_three_or_four_slices_may_be_bands(save, n_slices):
    stack = np.stack([GREY // (index + 1) for index in range(n_slices)])
    options = {"photometric": "rgb", "planarconfig": "separate"} if save is tiff else {}
    data = save(stack, **options)
    with pytest.raises(ValueError, match=r"axes='ZYX' .* axes='CYX'"):
        io.read_header(data)
    assert_array_equal(list(io.read_pages(data, axes="ZYX")), stack)
    bands = io.read_raster(data, axes="chw").pixels
    assert_array_equal(bands, np.moveaxis(stack, 0, 2))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.permutations("TZCYX"), st.sampled_from(["tif", "npy", "mat"]))
def test_any_order_of_axes_can_be_named(order, kind):
    film = np.arange(2 * 3 * 7 * 6 * 5, dtype=np.uint16).reshape(2, 3, 7, 6, 5)
    array = film.transpose(["TZYXC".index(axis) for axis in order])
    if kind == "tif":
        data = tiff(array, photometric="minisblack")
    else:
        data = npy(array) if kind == "npy" else mat(film=array)
    axes = "".join(order)
    header = io.read_header(data, axes=axes)
    expected = film if header.stack_axes == "TZ" else film.swapaxes(0, 1)
    assert header.stack_shape == expected.shape[:2]
    assert_array_equal(
        list(io.read_pages(data, axes=axes)), expected.reshape(6, 7, 6, 5)
    )


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (npy(RGB), {"axes": "YX"}, "names 2 axes"),
        (npy(RGB), {"axes": "YYX"}, "axes must name"),
        (npy(np.zeros((2, 6, 8, 8))), {}, "axes='TZYX'"),
        (saved(RGB, "PNG"), {"axes": "CYX"}, "axes are fixed"),
        (saved(RGB, "PNG"), {"variable": "a"}, "is for .mat, HDF5"),
        (mat(a=RGB, b=RGB), {}, "variable='a'"),
        (mat(a=RGB, b=RGB), {"variable": "c"}, "only a, b"),
        (npy(RGB), {"alpha": "keep"}, "alpha must be one of"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_option_is_obeyed_or_refused(data, options, message):
    with pytest.raises(ValueError, match=message):
        io.read_image(data, **options)


def test_matlab_classes_axes_and_variables():
    assert_array_equal(io.read_image(mat(mask=HOLE)), HOLE * 255)
    frames = np.stack([RGB, RGB // 2], axis=-1)
    assert_array_equal(list(io.read_pages(mat(film=frames))), [RGB, RGB // 2])
    assert_array_equal(io.read_edge_map(mat(a=RGB, b=GREY), variable="b"), GREY)
    # MATLAB stores doubles as bytes if they fit. The class is in the array's flags.
    compact = bytearray(mat(edges=HOLE.astype(np.uint8)))
    compact[144] = 6
    assert_array_equal(io.read_edge_map(compact), HOLE.astype(float), strict=True)


def test_a_channel_of_an_edge_map():
    probabilities = np.stack([1 - GREY / 255, GREY / 255])
    data = npy(np.moveaxis(probabilities, 0, 2))
    with pytest.raises(ValueError, match="channel="):
        io.read_edge_map(data)
    assert_array_equal(io.read_edge_map(data, channel=1), GREY / 255)
    with pytest.raises(ValueError, match=r"no channel 1.*axes='CYX'"):
        next(io.read_edge_maps(npy(probabilities), channel=1))
    (edges,) = io.read_edge_maps(npy(probabilities), channel=1, axes="CYX")
    assert_array_equal(edges, GREY / 255)


@pytest.mark.parametrize("as_text", [False, True])
def test_orientation_after_the_pixels(as_text):
    exif = Image.Exif()
    exif[0x0112] = 6
    if as_text:
        text = f"\nexif\n{len(exif.tobytes())}\n{exif.tobytes().hex()}\n".encode()
        chunk = png_chunk(b"zTXt", b"Raw profile type exif\0\0" + zlib.compress(text))
    else:
        chunk = png_chunk(b"eXIf", exif.tobytes().removeprefix(b"Exif\0\0"))
    plain = saved(RGB, "PNG", dpi=(100, 200))
    data = plain[:-12] + chunk + plain[-12:]
    raster, header = io.read_raster(data), io.read_header(data)
    assert_array_equal(raster.pixels, np.rot90(RGB, -1))
    assert header.shape == (48, 32)
    assert header.pixel_size == raster.pixel_size == pytest.approx((0.01, 0.005), 1e-3)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
def test_a_scanner_declares_a_pixel_size_and_a_camera_does_not(kind):
    def pixel_size(dpi, settings):
        exif = Image.Exif()
        exif[ExifTags.IFD.Exif] = settings
        data = saved(RGB, kind, dpi=(dpi, dpi), exif=exif.tobytes())
        return io.read_raster(data).pixel_size

    scanner = {ExifTags.Base.DateTimeDigitized: "2020:01:01 12:00:00"}
    assert pixel_size(300, scanner) == pytest.approx((1 / 300, 1 / 300), 1e-3)
    assert pixel_size(300, {ExifTags.Base.FocalLength: 50.0}) is None
    assert pixel_size(144, scanner) is None  # a screenshot


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.npy", "a.mat"])
def test_bytes_and_files_read_as_paths_do(tmp_path, name):
    class Download:
        def read(self):
            return data

    io.write_image(tmp_path / name, RGB)
    data = (tmp_path / name).read_bytes()
    with (tmp_path / name).open("rb") as file:
        packed = gzip.GzipFile(fileobj=BytesIO(gzip.compress(data)))
        for source in [data, file, file, packed, Download()]:
            assert_array_equal(io.read_image(source), RGB)
        assert file.tell() == 0
    with pytest.raises(TypeError, match="binary mode"):
        io.read_image(StringIO())


def test_avif():
    smooth = np.full_like(RGB, (200, 50, 20))
    assert_allclose(io.read_image(saved(smooth, "AVIF")), smooth, atol=3)


def test_heic(data_dir):
    pytest.importorskip("pi_heif")
    folder = data_dir / "formats/real-tools"
    source = io.read_image(folder / "src.jpg").astype(int)
    assert np.abs(io.read_image(folder / "im.heic") - source).mean() < 3


def archive(name):
    file = BytesIO()
    with zipfile.ZipFile(file, "w") as opened:
        opened.writestr(zipfile.ZipInfo(name), "")
    return file.getvalue()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\0\0\0\x18ftypmp42\0\0\0\0mp42isom", "a video.*ffmpeg"),
        (b"RIFF\0\0\0\0AVI LIST", "a video"),
        (b"SQLite format 3\0", "GeoPackage"),
        (b"\0\0\x27\x0a", "shapefile"),
        (b"CDF\x01", "NetCDF"),
        (b'\xef\xbb\xbf {"shapes": []}', "JSON"),
        (archive("0001-0002.roi"), "ImageJ's ROIs"),
        (archive("arr_0.npy"), "npz archive"),
        (npy(np.array({"masks": GREY})), "Cellpose"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "pip install pi-heif"),
        (b"nothing of the kind", "damaged, or is not PNG"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_named_for_what_they_are(monkeypatch, data, message):
    monkeypatch.setitem(sys.modules, "pi_heif", None)
    with pytest.raises(ValueError, match=message):
        io.read_image(data)


def test_pages_carry_the_exposure_of_their_file(tmp_path):
    stack = RNG.normal(100, 3, (6, 32, 48)).astype(np.uint16)
    path = tmp_path / "a.tif"
    for brightness in [1000, 3000]:  # what is remembered must follow the file
        stack[4, HOLE] = brightness
        io.write_pages(path, stack)
        exposures = {raster.exposure for raster in io.read_rasters(path)}
        assert exposures == {io.read_raster(path, page=0).exposure}
        assert exposures.pop().brightest == brightness
    assert io.read_raster(tiff(stack[0])).exposure is None


def test_bands_of_one_sensor_keep_their_scale():
    pages = [GREY.astype(np.uint16) * gain for gain in (1, 16)]
    parts = [
        sedge.Raster(page, bit_depth=12, exposure=sedge.measure_exposure([page]))
        for page in pages
    ]
    joined = io.stack_bands(parts)
    assert (joined.bit_depth, joined.exposure) == (12, sedge.measure_exposure(pages))
    assert io.stack_bands([RGB, parts[0]]).bit_depth is None


def test_stacked_rasters_keep_their_facts():
    colour = sedge.Raster(RGB, pixel_size=(2, 2), unit="mm")
    depth = sedge.Raster(np.where(HOLE, 9, GREY // 2 + 10), nodata=9, bands=("depth",))
    joined = io.stack_bands([colour, depth])
    assert joined.bands == ("red", "green", "blue", "depth")
    assert (joined.missing, joined.pixel_size, joined.unit) == (None, (2, 2), "mm")
    assert_array_equal(joined.pixels[..., 3] == 0, HOLE)
    assert_array_equal(io.stack_bands([RGB, depth.replace(bands=None)]).missing, HOLE)


@pytest.mark.parametrize(
    "name", ["gd_dem_i16.tif", "gd_dem_f32.tif", "gd_lerc_nan.tif", "gd_sparse_f.tif"]
)
def test_holes_as_gdal_writes_them(data_dir, name):
    missing = io.read_raster(data_dir / "formats/real-tools" / name).missing
    assert missing[:60, :90].all() and missing.sum() == 60 * 90


def test_libvips_lossy_jpeg_2000_is_refused(data_dir):
    with pytest.raises(ValueError, match="YCbCr"):
        io.read_image(data_dir / "formats/real-tools/vips_j2k.tif")


@pytest.mark.parametrize("is_declared", [True, False])
def test_a_gap_in_a_jpeg_takes_in_its_spoilt_rim(tmp_path, is_declared):
    rows, columns = np.mgrid[:96, :128]
    gap = columns + 0.4 * rows < 60
    scene = np.where(gap[..., None], 0, [200, 120, 60]).astype(np.uint8)
    path = tmp_path / "a.tif"
    path.write_bytes(tiff(scene, 0 if is_declared else None, compression="jpeg"))
    [raster] = io.read_aligned(path, nodata=None if is_declared else 0)
    missing = raster.find_missing()
    assert missing[gap].all()
    assert not missing[:, 80:].any()
    assert sedge.load_pretrained().detect(raster).max() < 0.05


def test_a_colour_pfm_is_named_and_not_called_damaged():
    with pytest.raises(ValueError, match="PFM in colour; export it"):
        io.read_image(b"PF\n2 2\n-1.0\n" + bytes(48))
