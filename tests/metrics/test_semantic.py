import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage, sparse
from scipy.io import loadmat
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial.distance import cdist
from skimage.morphology import thin as plain_thin

import sedge
from sedge.metrics import ClassMap, SemanticScoreAccumulator, semantic_boundary_scores
from sedge.metrics._semantic_truth import shrink, two_sided_outline

SHAPE = (36, 44)
CLASSES = np.zeros(SHAPE, np.uint8)
CLASSES[8:28, 8:36] = 7
OBJECTS = (CLASSES > 0) * (1 + (np.arange(44) >= 22))
NO_VOID = np.zeros(SHAPE, bool)
OUTLINE = two_sided_outline(CLASSES == 7, None, NO_VOID, True)


def blobs(rng, n_labels):
    return ndimage.gaussian_filter(rng.random((n_labels, *SHAPE)), (0, 4, 4)).argmax(0)


def plain_rim(inside, void, radius):
    distance = ndimage.distance_transform_edt
    return distance(inside | void) + distance(~inside) <= radius


def plain_outline(area, instances, void, thin):
    radius = 1 if thin else 2
    rim = plain_rim(area & ~void, void, radius)
    if instances is not None:
        for number in set(instances[area]) - {0}:
            rim |= plain_rim(area & (instances == number), void, radius)
    return plain_thin(rim) if thin else rim


def plain_counts(detected, outline, tolerance):
    is_near = cdist(np.argwhere(outline), np.argwhere(detected)) <= tolerance
    n_matched = (maximum_bipartite_matching(sparse.csr_matrix(is_near)) >= 0).sum()
    return [n_matched, outline.sum(), n_matched, detected.sum()]


@pytest.mark.parametrize("thin", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_outlines_follow_the_distances_to_both_sides(seed, thin):
    rng = np.random.default_rng(seed)
    area, void = blobs(rng, 3) == 0, blobs(rng, 6) == 0
    for instances in None, blobs(rng, 3):
        assert_array_equal(
            two_sided_outline(area, instances, void, thin),
            plain_outline(area, instances, void, thin),
        )


@pytest.mark.parametrize("thin", [True, False])
@pytest.mark.parametrize("instances", [True, False])
@pytest.mark.parametrize("ignore_inside", [True, False])
def test_counts_follow_the_definition(thin, instances, ignore_inside):
    rng = np.random.default_rng(1)
    truth = ClassMap(blobs(rng, 3), blobs(rng, 3))
    maps = rng.random((2, *SHAPE)) ** 6
    scores = semantic_boundary_scores(
        [truth],
        [maps],
        classes=[2, 0],
        thin=thin,
        instances=instances,
        ignore_inside=ignore_inside,
        n_thresholds=3,
        tolerance=2.5,
    )
    for class_id, edges in zip([2, 0], maps, strict=True):
        area = truth.classes == class_id
        objects = truth.instances if instances else None
        outline = plain_outline(area, objects, NO_VOID, thin)
        is_deep = area & (ndimage.distance_transform_edt(~outline) > 2.5)
        for index, threshold in enumerate([0.25, 0.5, 0.75]):
            detected = plain_thin(edges >= threshold) if thin else edges >= threshold
            detected &= ~(is_deep & ignore_inside)
            assert_array_equal(
                scores.per_class[class_id].counts[0, index],
                plain_counts(detected, outline, 2.5),
            )


def test_every_layout_of_maps_gives_the_same_scores():
    maps = np.stack([0.8 * OUTLINE, 0.4 * np.roll(OUTLINE, 4, axis=0)])
    layouts = [
        maps[None],
        np.moveaxis(maps, 0, -1),
        list(maps),
        {0: maps[1], 7: maps[0], 9: None},
        (255 * maps).astype(np.uint8),
    ]
    expected = semantic_boundary_scores([CLASSES], [maps], classes=[7, 0]).to_dict()
    assert expected["per_class"][0]["ods"] == 1 > expected["per_class"][1]["ods"]
    for layout in layouts:
        scores = semantic_boundary_scores([CLASSES], [layout], classes=[7, 0], n_jobs=2)
        assert json.loads(json.dumps(scores.to_dict())) == expected


def test_interpolated_ap_takes_the_best_precision_at_or_above_each_recall():
    classes = np.repeat([[0] * 22 + [1] * 22], 36, axis=0)
    edges = np.zeros(SHAPE)
    edges[:18, 21], edges[18:, 21], edges[:, 5] = 0.9, 0.3, 0.6
    scores = semantic_boundary_scores([classes], [{1: edges}], tolerance=1)
    assert scores.interpolated_ap == pytest.approx((51 * 1 + 50 * 0.5) / 101, abs=0.015)


def test_instances_count_if_the_truth_has_them():
    truth, maps = [ClassMap(CLASSES, OBJECTS)], [{7: OUTLINE}]
    scores = semantic_boundary_scores(truth, maps)
    assert scores.settings["instances"]
    assert scores.per_class[7].ods_recall < 0.9
    assert semantic_boundary_scores(truth, maps, instances=False).ods == 1


def test_a_protocol_is_lenient_only_without_instances():
    between = two_sided_outline(CLASSES == 7, OBJECTS, NO_VOID, True)
    maps = [{7: between}, {7: OUTLINE}]

    def precision(with_instances):
        truths = [CLASSES, 0 * CLASSES]
        if with_instances:
            truths = [ClassMap(each, OBJECTS) for each in truths]
        scores = semantic_boundary_scores(truths, maps, protocol="sbd")
        return scores.per_class[7].ods_precision

    assert precision(False) > 0.95
    assert precision(True) == pytest.approx(0.55, abs=0.03)


def test_sbd_leaves_out_a_frame():
    classes = np.repeat([[0] * 22 + [15] * 22], 36, axis=0)
    maps = np.zeros((20, *SHAPE))
    maps[14, :, 21] = maps[14, 4] = 1
    scores = semantic_boundary_scores([classes], [maps], protocol="SBD", thin=False)
    assert_array_equal(scores.per_class[15].counts[0, 0], [26, 4 * 26, 26, 26])
    assert scores.present_classes == [15]
    assert scores.ods == scores.per_class[15].ods
    assert str(scores).splitlines()[2].split() == ["aeroplane"] + ["n/a"] * 4
    subset = semantic_boundary_scores(
        [classes], [maps], protocol="sbd", classes=[15], thin=False
    )
    assert subset.ods == scores.ods


def test_cityscapes_halves_the_size_and_has_no_boundary_at_its_margin():
    classes = np.repeat([[3] * 8 + [7] * 16 + [26] * 20], 36, axis=0)
    full = np.zeros(SHAPE)
    full[:, 23] = 1
    for edges in full, full[1::2, 1::2]:
        scores = semantic_boundary_scores(
            [classes], [{7: edges}], protocol="cityscapes", tolerance=1
        )
        assert scores.per_class[7].ods_recall == 1
        assert scores.per_class[7].counts[0, 0, 3] == 18
    with pytest.raises(ValueError, match="Training ids"):
        semantic_boundary_scores([classes + 229], [{7: full}], protocol="cityscapes")


@pytest.mark.parametrize("shape", [(18, 22), (25, 31), (1, 1)])
def test_shrinking_is_pillows(shape):
    array = np.random.default_rng(0).integers(255, size=SHAPE, dtype=np.uint8)
    expected = Image.fromarray(array).resize(shape[::-1], Image.Resampling.NEAREST)
    assert_array_equal(shrink(array, shape), expected)


def test_ignored_pixels_hold_no_truth_and_no_detections():
    ignore = np.indices(SHAPE)[1] >= 30
    edges = OUTLINE | (np.indices(SHAPE)[1] == 40)
    for truth in ClassMap(CLASSES, ignore=ignore), np.ma.array(CLASSES, mask=ignore):
        assert semantic_boundary_scores([truth], [{7: edges}], tolerance=2).ods > 0.97


def test_nms_is_the_published_thinning():
    edges = ndimage.gaussian_filter(1.0 * OUTLINE, 1.5)
    scores = semantic_boundary_scores([CLASSES], [{7: edges}], nms=True, thin=False)
    thinned = [{7: sedge.published_thinning(edges)}]
    expected = semantic_boundary_scores([CLASSES], thinned, thin=False)
    assert_array_equal(scores.per_class[7].counts, expected.per_class[7].counts)


def test_a_faint_8_bit_map_is_not_binary():
    maps = [{7: 255 * OUTLINE.astype(np.uint8)}, {7: OUTLINE.astype(np.uint8)}]
    assert semantic_boundary_scores([CLASSES, 0 * CLASSES], maps).ods == 1
    with pytest.warns(UserWarning, match="as bool"):
        semantic_boundary_scores([CLASSES], maps[1:])


def test_one_image_at_a_time_gives_the_same_scores():
    truths, maps = [CLASSES, CLASSES[::-1, ::-1].T], [0.7 * OUTLINE, np.eye(44, 36)]
    first, second = (SemanticScoreAccumulator(classes={7: "car"}) for _ in range(2))
    first.update(truths[0], maps[0])
    second.update(truths[1], maps[1])
    first.merge(second)
    expected = semantic_boundary_scores(truths, maps, classes={7: "car"})
    assert first.compute().to_dict() == expected.to_dict()
    assert expected.select([0]).ods == 1
    with pytest.raises(ValueError, match="same classes"):
        first.merge(SemanticScoreAccumulator(classes=[7], thin=False))
    with pytest.raises(ValueError, match="Only some"):
        first.update(ClassMap(CLASSES, OBJECTS), maps[0])


@pytest.mark.parametrize(
    ("truth", "maps", "settings", "message"),
    [
        (CLASSES, OUTLINE, {}, "Say which class"),
        (CLASSES, [OUTLINE] * 2, {"classes": [7]}, "2 planes for 1 classes"),
        (CLASSES, {1: OUTLINE}, {}, "None of the classes"),
        (CLASSES, {1: OUTLINE}, {"classes": [7]}, "no map for the classes"),
        (CLASSES, {7: OUTLINE.T}, {}, r"class 7, has shape \(44, 36\)"),
        (CLASSES, np.zeros((2, 5, 5)), {"classes": [0, 7]}, "n_classes, 36, 44"),
        (CLASSES, {7: 3.0 * OUTLINE}, {}, r"must lie in \[0, 1\]"),
        (CLASSES, {7: ~OUTLINE}, {}, "inverted"),
        (CLASSES / 2, {7: OUTLINE}, {}, "whole numbers"),
        (np.dstack([CLASSES] * 3), {7: OUTLINE}, {}, "Turn colours into ids"),
        (CLASSES, {7: OUTLINE}, {"instances": True}, "has no instances"),
        (CLASSES, {7: OUTLINE}, {"protocol": "nyud"}, "protocol must be"),
        (CLASSES, {0: OUTLINE}, {"protocol": "cityscapes"}, "have the ids"),
        (CLASSES, {7: OUTLINE}, {"protocol": "sbd-original", "thin": False}, "thin"),
        (CLASSES, OUTLINE, {"classes": [7, 7]}, "each once"),
        (CLASSES, OUTLINE, {"classes": 7}, "must list"),
    ],
)
def test_bad_input_is_named(truth, maps, settings, message):
    with pytest.raises(ValueError, match=message):
        semantic_boundary_scores([truth], [maps], **settings)


def test_class_maps_keep_their_ids(tmp_path):
    picture = Image.fromarray(CLASSES)
    picture.putpalette(np.arange(24, dtype=np.uint8) * 10)
    picture.save(tmp_path / "classes.png")
    Image.fromarray((26000 + OBJECTS).astype(np.uint16)).save(tmp_path / "objects.png")
    truth = sedge.io.read_class_map(
        tmp_path / "classes.png", tmp_path / "objects.png", unlabelled=0
    )
    assert_array_equal(truth.classes, CLASSES)
    assert_array_equal(truth.instances, 26000 + OBJECTS)
    assert_array_equal(truth.ignore, CLASSES == 0)
    for name, message in ("colours.png", "colours into ids"), ("a.jpg", "loss|JPEG"):
        picture.convert("RGB").save(tmp_path / name)
        with pytest.raises(ValueError, match=message):
            sedge.io.read_class_map(tmp_path / name)


def test_agrees_with_the_sbd_benchmark(data_dir):
    root = data_dir / "sbd"
    names = ["2008_000051", "2008_000195"]
    files = [root / "datadir" / "cls" / f"{name}.mat" for name in names]
    truths = [sedge.io.read_class_map(file) for file in files]
    maps = [
        {15: sedge.io.read_edge_map(root / "indir" / "class_015" / f"{name}.bmp")}
        for name in names
    ]
    scores = semantic_boundary_scores(truths, maps, protocol="sbd-original")
    tables = scores.per_class[15].berkeley_tables()
    tables["eval_bdry.txt"] = [[*tables["eval_bdry.txt"][0], scores.interpolated_ap]]
    for name, table in tables.items():
        expected = np.loadtxt(root / "outdir" / name, ndmin=2)
        assert_allclose(table, expected, atol=0.001)

    objects = root / "datadir" / "inst" / files[0].name
    stored = loadmat(objects, simplify_cells=True)["GTinst"]["Segmentation"]
    assert_array_equal(sedge.io.read_class_map(files[0], objects).instances, stored)
    with pytest.raises(ValueError, match="numbers objects"):
        sedge.io.read_class_map(objects)
