import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.io import savemat
from skimage import data

import sedge
from sedge import Boundaries, Regions, io
from sedge.metrics import boundary_scores

LABELS = np.zeros((96, 128), np.uint8)
LABELS[20:70, 20:60], LABELS[20:70, 60:100] = 1, 2
COLOURS = np.array([[0, 0, 0], [255, 0, 0], [0, 130, 0], [224, 224, 192]], np.uint8)
OUTLINES = Regions(LABELS).boundaries()
THICK = ndimage.binary_dilation(OUTLINES, np.ones((5, 5)))


@pytest.fixture
def read(tmp_path):
    def save_and_read(array, name="a.png", **options):
        picture = array if isinstance(array, Image.Image) else Image.fromarray(array)
        picture.save(tmp_path / name)
        [annotation] = io.read_annotations(tmp_path / name, **options)
        return annotation

    return save_and_read


def with_palette(indices, palette):
    picture = Image.fromarray(indices)
    picture.putpalette(palette.tobytes())
    return picture


def f_measure(annotation, lines=OUTLINES):
    return boundary_scores([annotation], [lines], max_distance=0.012).ods


@pytest.mark.parametrize(
    ("array", "name"),
    [
        (LABELS, "a.png"),
        (np.array([256, 512, 65535], np.uint16)[LABELS], "a.png"),
        (np.array([-5, 2**31 - 1, 2**31 - 2], np.int32)[LABELS], "a.tif"),
        (LABELS.astype(np.float32), "a.tif"),
        (COLOURS[LABELS], "a.png"),
        (np.dstack([LABELS] * 3), "a.bmp"),
        (with_palette(LABELS, COLOURS), "a.png"),
        (with_palette(LABELS, COLOURS * 0), "a.png"),
        (np.dstack([COLOURS[LABELS], np.full_like(LABELS, 255)]), "a.png"),
    ],
)
def test_label_maps_in_any_form_give_the_same_outlines(read, array, name):
    annotation = read(array, name)
    assert isinstance(annotation, Regions)
    assert_array_equal(annotation.boundaries(), OUTLINES)


def test_colours_hidden_by_transparency_are_no_labels(read):
    layer = np.random.default_rng(0).integers(0, 256, (96, 128, 4), dtype=np.uint8)
    layer[..., 3] = 0
    layer[LABELS == 1], layer[LABELS == 2] = (0, 0, 0, 255), (255, 0, 0, 100)
    assert_array_equal(read(layer).boundaries(), OUTLINES)
    assert_array_equal(read(layer, unlabelled="transparent").ignore, LABELS == 0)


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_binary_masks_survive_jpeg_and_soft_rims(read, name):
    mask = LABELS > 0
    assert_array_equal(read(mask * np.uint8(255), name).array, mask)
    large = Image.new("L", (512, 384))
    ImageDraw.Draw(large).ellipse((80, 60, 400, 300), 255)
    soft = large.resize((128, 96), Image.Resampling.LANCZOS)
    annotation = read(soft, name)
    assert annotation.array.max() == 1
    assert f_measure(annotation, Regions(np.asarray(soft) > 127).boundaries()) > 0.93


def test_many_small_objects_are_not_taken_for_a_soft_rim(read):
    labels = LABELS.copy()
    labels[80:94:4, 4:124:6] = np.arange(3, 83).reshape(4, 20)
    assert read(labels, kind="regions").array.max() == 82


def test_several_labels_in_a_jpeg_are_refused(read):
    with pytest.raises(ValueError, match=r"a\.jpg: JPEG.*as PNG"):
        read(LABELS * np.uint8(120), "a.jpg")


def test_a_photograph_is_not_taken_for_labels(read):
    with pytest.raises(ValueError, match="swapped"):
        read(data.camera()[200:300, 200:300])


def test_thin_outlines_are_recognised_and_thick_ones_need_a_word(read):
    for drawing in [OUTLINES, ~OUTLINES, OUTLINES * np.uint8(255)]:
        annotation = read(drawing)
        assert isinstance(annotation, Boundaries)
        assert_array_equal(annotation.array, OUTLINES)
    with pytest.raises(ValueError, match=r"a\.png.*kind='boundaries'.*kind='regions'"):
        read(THICK)
    assert isinstance(read(THICK, kind="regions"), Regions)


@pytest.mark.parametrize(
    ("array", "name"),
    [
        (THICK, "a.png"),
        (~THICK * np.uint8(255), "a.png"),
        (~THICK * np.uint8(255), "a.jpg"),
        (np.array([[255, 255, 255], [255, 0, 0]], np.uint8)[THICK * 1], "a.png"),
        (with_palette(THICK * np.uint8(2), COLOURS), "a.png"),
        (np.dstack([LABELS * 0] * 3 + [THICK * np.uint8(255)]), "a.png"),
        (ndimage.gaussian_filter(THICK * np.uint8(255), 1), "a.png"),
        (THICK * np.array([1, 2, 3], np.uint8)[LABELS], "a.png"),
    ],
)
def test_thick_outlines_in_any_form_become_their_centre_line(read, array, name):
    assert f_measure(read(array, name, kind="boundaries")) > 0.97


@pytest.mark.parametrize("width", [1, 2])
def test_an_open_antialiased_stroke_stays_one_line(read, width):
    large = Image.new("L", (512, 384), 255)
    ImageDraw.Draw(large).arc((60, 60, 450, 330), 20, 250, 0, 4 * width)
    soft = large.resize((128, 96), Image.Resampling.LANCZOS)
    lines = read(soft, kind="boundaries").boundaries()
    assert ndimage.label(lines, np.ones((3, 3)))[1] == 1
    assert lines.sum() == pytest.approx(150, abs=8)


def test_filled_regions_are_not_taken_as_outlines(read):
    with pytest.raises(ValueError, match="filled areas"):
        read(LABELS, kind="boundaries")


def test_unlabelled_areas(read):
    labels = LABELS.copy()
    labels[:, 110:] = 3
    for annotation in [
        read(labels, unlabelled=3),
        read(with_palette(labels, COLOURS), unlabelled=3),
        read(with_palette(labels, COLOURS), unlabelled=(224, 224, 192)),
        read(COLOURS[labels], unlabelled=(224, 224, 192)),
        read(np.where(labels == 3, np.nan, labels).astype(np.float32), "a.tif"),
        read(
            np.where(labels == 3, 128, OUTLINES * 255).astype(np.uint8), unlabelled=128
        ),
    ]:
        assert_array_equal(annotation.ignore, labels == 3)
        assert_array_equal(annotation.boundaries(), OUTLINES)
    with pytest.raises(ValueError, match="unlabelled must be"):
        read(labels, unlabelled="void")


def cell(*entries):
    array = np.empty((1, len(entries)), object)
    for index, entry in enumerate(entries):
        array[0, index] = entry
    return array


@pytest.mark.parametrize("n_annotators", [1, 3, 6])
def test_berkeley_ground_truth(tmp_path, n_annotators):
    path = tmp_path / "a.mat"
    both = {"Segmentation": LABELS + 1, "Boundaries": OUTLINES}
    for entry, kind in [(both, Regions), ({"Boundaries": THICK}, Boundaries)]:
        savemat(path, {"groundTruth": cell(*[entry] * n_annotators)})
        annotations = io.read_annotations(path)
        assert [type(each) for each in annotations] == [kind] * n_annotators
        assert f_measure(annotations) > 0.98
        assert io.read_header(path).shapes == (LABELS.shape,)
    with pytest.raises(ValueError, match="swapped"):
        io.read_edge_map(path)


def test_other_matlab_layouts(tmp_path):
    path = tmp_path / "a.mat"
    for value in [
        LABELS * 1.0,
        {"Segmentation": LABELS, "Categories": [1, 2]},
        cell(LABELS),
    ]:
        savemat(path, {"mine": value})
        assert_array_equal(io.read_annotations(path)[0].array, LABELS)
    path.write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\x02IM")
    with pytest.raises(ValueError, match="'-v7'"):
        io.read_annotations(path)


def test_truth_scores_alike_as_png_bool_array_and_five_copies(tmp_path):
    io.write_image(tmp_path / "a.png", OUTLINES)
    tifffile.imwrite(tmp_path / "a.tif", OUTLINES)
    np.save(tmp_path / "a.npy", OUTLINES)
    savemat(tmp_path / "a.mat", {"groundTruth": cell(*[{"Boundaries": OUTLINES}] * 5)})
    found = OUTLINES & (np.arange(128) < 70)
    results = [
        boundary_scores([io.read_annotations(p)], [found])
        for p in io.list_files(tmp_path)
    ]
    assert {r.ods_precision for r in results} == {1}
    assert [r.ods_recall for r in results] == pytest.approx(
        [found.sum() / OUTLINES.sum()] * 4
    )


def test_real_labels_are_all_read_as_regions(data_dir):
    for folder in ["nuclei/train/labels", "nuclei/test/labels"]:
        for path in io.list_files(data_dir / folder):
            assert isinstance(io.read_annotations(path)[0], Regions)


@pytest.mark.parametrize(
    "colours", [[(255, 255, 0), (0, 255, 255)], [(220, 220, 220), (255, 255, 255)]]
)
def test_jpeg_labels_of_two_bright_classes_are_refused(tmp_path, colours):
    picture = np.zeros((120, 200, 3), np.uint8)
    picture[20:100, 20:90], picture[20:100, 110:180] = colours
    Image.fromarray(picture).save(tmp_path / "labels.jpg")
    with pytest.raises(ValueError, match="JPEG"):
        sedge.io.read_annotations(tmp_path / "labels.jpg")


def through_jpeg(tmp_path, array, quality=95):
    Image.fromarray(array).save(tmp_path / "lossy.jpg", quality=quality)
    return np.array(Image.open(tmp_path / "lossy.jpg"))


def test_a_voc_void_strip_holds_one_boundary_unasked(read):
    palette = np.zeros((256, 3), np.uint8)
    palette[[1, 2, 255]] = (128, 0, 0), (0, 128, 0), (224, 224, 192)
    picture = with_palette(np.where(THICK, np.uint8(255), LABELS), palette)
    assert f_measure(read(picture)) > 0.98
    assert_array_equal(read(picture).unlabelled, THICK)
    assert read(picture, unlabelled="none", kind="regions").array.max() == 3


@pytest.mark.parametrize("quality", [60, 75, 95])
@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_thin_outlines_survive_jpeg(read, tmp_path, name, quality):
    drawing = through_jpeg(tmp_path, OUTLINES * np.uint8(255), quality)
    assert f_measure(read(drawing, name)) > 0.98


@pytest.mark.parametrize("kind", ["auto", "regions"])
@pytest.mark.parametrize("quality", [75, 95, 100])
def test_jpeg_noise_in_a_png_is_no_label(read, tmp_path, kind, quality):
    disc = np.hypot(*(np.indices(LABELS.shape) - 48)) < 30
    noisy = through_jpeg(tmp_path, disc * np.uint8(255), quality)
    assert_array_equal(read(noisy, kind=kind).array, disc)
    with pytest.raises(ValueError, match="blended"):
        read(
            through_jpeg(tmp_path, disc * np.uint8(120) + LABELS * 50, quality),
            kind=kind,
        )


@pytest.mark.parametrize("colours", [COLOURS, np.array([0, 10, 255], np.uint8)])
def test_labels_with_soft_rims_are_refused(read, colours):
    soft = Image.fromarray(colours[LABELS]).rotate(20, Image.Resampling.BILINEAR)
    with pytest.raises(ValueError, match="nearest neighbour"):
        read(soft)


def test_lossy_webp_is_refused_and_lossless_read(tmp_path):
    path = tmp_path / "a.webp"
    Image.fromarray(COLOURS[LABELS]).save(path, lossless=True)
    assert_array_equal(io.read_annotations(path)[0].boundaries(), OUTLINES)
    Image.fromarray(COLOURS[LABELS]).save(path)
    for reader in (io.read_annotations, io.read_labels):
        with pytest.raises(ValueError, match="lossy"):
            reader(path)


def test_small_objects_along_a_rim_are_kept(read):
    labels = LABELS.copy()
    labels[18:20, 20:100] = np.arange(3, 23).repeat(4)
    assert read(labels).array.max() == 22


@pytest.mark.parametrize("kind", ["auto", "boundaries"])
@pytest.mark.parametrize("n_annotators", [2, 5])
def test_the_mean_of_annotators_is_refused(read, kind, n_annotators):
    mean = np.zeros(LABELS.shape, np.uint8)
    mean[30], mean[70] = 255, 255 // n_annotators
    with pytest.raises(ValueError, match="differ in strength"):
        read(mean, kind=kind)


def test_a_long_filled_box_is_no_stroke(read):
    mask = np.zeros((200, 200), np.uint8)
    mask[70:120, 5:195] = 1
    with pytest.raises(ValueError, match="filled areas"):
        read(mask, kind="boundaries")


def test_sparse_strokes_are_not_inverted(read):
    strokes = np.full(LABELS.shape, 128, np.uint8)
    strokes[40:43], strokes[43] = 255, 0
    with pytest.raises(ValueError, match="which value is the background"):
        read(strokes, kind="boundaries", unlabelled=128)
    strokes[36:40] = 0
    assert read(strokes, kind="boundaries", unlabelled=128).array[41].all()


def test_values_of_few_bits_are_not_rescaled(tmp_path):
    path = tmp_path / "a.pgm"
    path.write_bytes(b"P5 128 96 15\n" + LABELS.tobytes())
    assert_array_equal(io.read_labels(path), LABELS)
    assert_array_equal(io.read_annotations(path, unlabelled=2)[0].ignore, LABELS == 2)
    with_palette(LABELS, COLOURS).save(tmp_path / "a.png", bits=2)
    assert_array_equal(io.read_labels(tmp_path / "a.png"), LABELS)


def test_declared_nodata_is_unlabelled_unless_it_may_be_the_background(tmp_path):
    def read_with(nodata, **options):
        tags = [(42113, "s", 0, str(nodata))]
        tifffile.imwrite(tmp_path / "a.tif", LABELS, extratags=tags)
        return io.read_annotations(tmp_path / "a.tif", **options)[0]

    assert_array_equal(read_with(2).ignore, LABELS == 2)
    with pytest.raises(ValueError, match="unlabelled='none'"):
        read_with(0)
    assert_array_equal(read_with(0, unlabelled="none").boundaries(), OUTLINES)
    assert_array_equal(read_with(0, unlabelled=0).ignore, LABELS == 0)


@pytest.mark.parametrize("placeholder", [0 * LABELS, 0 * LABELS + 1, np.zeros((0, 0))])
def test_an_empty_matlab_field_gives_way(tmp_path, placeholder):
    for fields in [
        {"Segmentation": placeholder, "Boundaries": OUTLINES},
        {"Segmentation": LABELS, "Boundaries": placeholder},
    ]:
        savemat(tmp_path / "a.mat", {"groundTruth": cell(fields)})
        [annotation] = io.read_annotations(tmp_path / "a.mat")
        assert_array_equal(annotation.boundaries(), OUTLINES)


def test_matlab_files_obey_the_options(tmp_path):
    def n_lines(segmentation, kind):
        sides = Regions(segmentation).boundaries()
        fields = {"Segmentation": segmentation, "Boundaries": sides}
        savemat(tmp_path / "a.mat", {"groundTruth": fields})
        [annotation] = io.read_annotations(tmp_path / "a.mat", kind=kind)
        return annotation.boundaries()[:, 40].sum()

    crack = np.ones_like(LABELS)
    crack[30:35] = 2
    assert (n_lines(crack, "auto"), n_lines(crack, "boundaries")) == (2, 1)
    assert n_lines(LABELS, "boundaries") == 2
    with pytest.raises(ValueError, match="no page 1"):
        io.read_annotations(tmp_path / "a.mat", page=1)


def test_the_pages_of_a_stack(tmp_path):
    io.write_pages(tmp_path / "a.tif", [LABELS, LABELS[::-1]])
    pages = io.read_annotation_pages(tmp_path / "a.tif")
    assert_array_equal([each.array for [each] in pages], [LABELS, LABELS[::-1]])


def test_the_mean_of_masks_is_no_class_map(read):
    radii = np.hypot(*(np.indices(LABELS.shape) - 48))

    def mean(*sizes):
        return (255 * np.mean([radii < size for size in sizes], axis=0)).astype(
            np.uint8
        )

    with pytest.raises(ValueError, match="averaging"):
        read(mean(24, 27, 30, 33))
    with pytest.raises(ValueError, match="narrow grey band"):
        read(mean(26, 30))
    assert read(mean(26, 30), unlabelled=127).ignore is None
    assert read(mean(5, 25, 45)).array.max() == 3


def test_outlines_too_faint_for_jpeg_are_refused(read):
    with pytest.raises(ValueError, match="lossy"):
        read(THICK * np.uint8(3), "a.jpg", kind="boundaries")


def test_faint_paint_on_a_soft_layer_is_kept(read):
    opacity = np.zeros(LABELS.shape, np.uint8)
    opacity[20:70, 10:40], opacity[20:70, 80:110] = 255, 100
    layer = np.dstack([0 * LABELS, ndimage.gaussian_filter(opacity, 1)])
    assert f_measure(read(layer), Regions(opacity > 0).boundaries()) > 0.98


def test_transparency_is_turned_with_its_picture(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 3
    layer = np.dstack([LABELS, (LABELS != 1) * np.uint8(255)])
    Image.fromarray(layer).save(tmp_path / "a.png", exif=exif)
    [regions] = io.read_annotations(tmp_path / "a.png", unlabelled="transparent")
    assert_array_equal(regions.ignore, LABELS[::-1, ::-1] == 1)


def wavy_line(phase, row=30):
    rows = row + np.rint(1.4 * np.sin(np.arange(128) / 3 + phase)).astype(int)
    return np.arange(96)[:, None] == rows


@pytest.mark.parametrize("kind", ["auto", "boundaries"])
def test_summed_annotators_are_refused_but_numbered_lines_are_not(read, kind):
    first = wavy_line(0).astype(np.uint8)
    with pytest.raises(ValueError, match=r"sum of several annotators|thick lines"):
        read(first + wavy_line(2), kind=kind)
    numbered = first + np.uint8(2) * wavy_line(2, row=60)
    assert_array_equal(read(numbered, kind=kind).array, numbered > 0)


def test_the_mean_of_two_annotators_is_refused_as_a_jpeg_too(read):
    mean = np.uint8(255) * OUTLINES
    mean[85, 10:120] = 127
    with pytest.raises(ValueError, match="lines differ in strength"):
        read(mean, "a.jpg", kind="boundaries")


@pytest.mark.parametrize("step", [np.uint8(1), np.int64(1), np.uint16(255)])
@pytest.mark.parametrize("n_annotators", [2, 4])
def test_a_sum_of_filled_masks_is_not_nested_regions(n_annotators, step, tmp_path):
    rows, columns = np.ogrid[:90, :90]
    masks = [
        np.hypot(rows - 44, columns - 42 - 2 * n) < 25 + n for n in range(n_annotators)
    ]
    np.save(
        path := tmp_path / "sum.npy", np.sum(masks, axis=0, dtype=step.dtype) * step
    )
    for kind in "auto", "objects":
        with pytest.raises(ValueError, match=r"sum of several|blended"):
            io.read_annotations(path, kind=kind)
    # A small object beside a large one is no fringe.
    np.save(path, np.where(masks[0], 2, abs(rows - 44) + abs(columns - 69) < 4))
    assert io.read_annotations(path)[0].array.max() == 2
