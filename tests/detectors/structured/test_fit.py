import _thread
import signal
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage
from skimage.draw import line
from skimage.segmentation import expand_labels

import sedge
from sedge import Boundaries, Regions, StructuredEdgeDetector
from sedge._forest import _growing as _trees
from sedge._runtime._dispatch import AVAILABLE, use_instruction_set
from sedge.detectors._structured import _sampling


def small(**parameters):
    return StructuredEdgeDetector(
        **{"n_estimators": 2, "n_patches": 4000, "random_state": 0} | parameters
    )


def held_out_score(model, X, y):
    return model.fit(X[:6], y[:6]).score(X[6:], y[6:])


def unpack(masks):
    bits = np.unpackbits(masks[..., None].view(np.uint8), axis=-1, bitorder="little")
    return bits[:, 0] + 2 * bits[:, 1]


def test_masks_show_the_largest_regions(instruction_set, scenes):
    labels = scenes[1][0]
    centres = np.arange((labels.shape[0] // 2 + 1) * (labels.shape[1] // 2 + 1))[::7]
    masks, counts = _sampling.cut_masks(Regions(labels), centres)
    padded = np.pad(labels, 8, mode="symmetric")
    assert set(counts) >= {1, 2, 3}
    for centre, segments, count in zip(centres, unpack(masks), counts, strict=True):
        row, column = divmod(centre, labels.shape[1] // 2 + 1)
        patch = padded[2 * row :, 2 * column :][:16, :16]
        kept = np.flatnonzero(np.bincount(patch.ravel()) > 5)
        numbers = [set(segments[patch == label]) for label in kept]
        assert sorted(map(list, numbers)) == [[n] for n in range(count)]


def test_centres_near_a_boundary_equal_numpy():
    marked = np.random.default_rng(0).random((41, 52)) < 0.003
    corners = np.pad(marked, [(1, 0), (1, 0)])
    expected = ndimage.distance_transform_edt(~corners)[::2, ::2] < 8
    assert_array_equal(_sampling.centres_near(marked, 8), expected)


@pytest.mark.parametrize(
    "parameters",
    [{}, {"criterion": "entropy"}, {"discretize": "kmeans", "n_classes": 3}],
    ids=str,
)
def test_learns_the_edges_of_unseen_images(scenes, parameters):
    assert held_out_score(small(**parameters), *scenes) > 0.85


def test_model_depends_on_the_seed_alone(scenes, tmp_path):
    def saved(**parameters):
        sedge.save(
            small(**parameters).fit(*scenes).set_params(n_jobs=1), tmp_path / "m"
        )
        return (tmp_path / "m").read_bytes()

    reference = saved()
    assert saved(n_jobs=2) == reference
    for name in AVAILABLE[:-1]:
        with use_instruction_set(name):
            assert saved() == reference
    other = small(random_state=1).fit(*scenes)
    assert not np.array_equal(other.nodes_, sedge.load(tmp_path / "m").nodes_)


def test_any_mix_of_annotators_and_kinds_trains(scenes):
    X, y = scenes
    outlines = [ndimage.binary_dilation(Regions(labels).boundaries()) for labels in y]
    mixed = [y[0], [y[1]] * 3, [Regions(y[2])] * 6, Boundaries(outlines[3])]
    mixed += [[y[4], Boundaries(outlines[4])], y[5].astype(np.int64) * 10**10]
    assert held_out_score(small(), X, mixed + y[6:]) > 0.85
    with pytest.raises(ValueError, match=r"y\[0\].*Boundaries.*Regions"):
        small().fit(X, outlines)


def test_thin_open_cracks_give_one_line_each():
    random = np.random.default_rng(0)
    X, y = [], []
    for _ in range(25):
        crack = np.zeros((80, 80), bool)
        crack[line(8, random.integers(10, 70), 71, random.integers(10, 70))] = True
        crack |= np.roll(crack, 1, axis=1)
        X.append(0.7 - 0.4 * crack + random.normal(0, 0.02, crack.shape))
        y.append(Boundaries(crack))
    edges = small(n_estimators=4).fit(X[:-1], y[:-1]).detect(X[-1], nms=True)
    found = edges[16:64] > 0.3 * edges.max()
    assert (np.diff(found, axis=1, prepend=False).sum(axis=1) == 2).all()
    assert not (found & ~ndimage.binary_dilation(crack)[16:64]).any()


def test_membranes_between_touching_instances_are_drawn_once():
    """The cells' texture is stronger than their walls, which hides these from a sum."""
    random = np.random.default_rng(0)
    X, y = [], []
    for _ in range(4):
        seeds = np.zeros((120, 120), int)
        seeds[*random.integers(120, size=(2, 9))] = np.arange(1, 10)
        y.append(expand_labels(seeds, 200))
        walls = ndimage.binary_dilation(Regions(y[-1]).boundaries(), iterations=2)
        shades = random.uniform(0.55, 0.65, 10)[y[-1]]
        X.append(
            (shades - 0.1 * walls + random.normal(0, 0.15, walls.shape)).clip(0, 1)
        )
    model = small().fit(X, y)
    assert not model.step_edges_
    assert_array_equal(model.detect(X[0]), model.set_params(sharpen=0).detect(X[0]))


def test_steps_are_sharpened(scenes):
    assert small().fit(*scenes).step_edges_


def test_real_membranes_as_instance_labels_are_not_steps(data_dir):
    image, cells = (
        sedge.io.read_image(data_dir / "isbi2012" / folder / "18.png")
        for folder in ("image", "label")
    )
    instances = expand_labels(ndimage.label(cells)[0], 30)
    assert not small().fit([image], [instances]).step_edges_


@pytest.mark.parametrize(("augment", "floor"), [(False, 0.695), (True, 0.685)])
def test_a_fit_on_photographs_reaches_its_usual_score(augment, floor, data_dir):
    """It scores 0.702 with either of two seeds, and 0.687 with max_features=1.

    Turned views bring it to 0.689, since photographs have an up and a down.
    """
    X, y = sedge.datasets.load_bsds500(data_dir / "BSDS500", split="train")
    model = small(n_estimators=4, n_patches=60_000, n_trees_eval=2, augment=augment)
    model.fit(X[:160:4], y[:160:4])
    assert model.score(X[160::2], y[160::2]) > floor


def test_unlabelled_areas_teach_nothing(scenes):
    X, y = scenes

    def annotate(filler):
        ignores = [np.indices(labels.shape)[1] > 110 for labels in y]
        return [
            Regions(np.where(ignore, filler, labels), ignore=ignore)
            for labels, ignore in zip(y, ignores, strict=True)
        ]

    first, second = (small().fit(X, annotate(filler)) for filler in (0, 9))
    assert_array_equal(first.nodes_, second.nodes_)
    assert first.score(X, y) > 0.85


SENSORS = {
    "grey": lambda x: x[..., 1],
    "12 bits in 16": lambda x: x[..., 1].astype(np.uint16) * 16,
    "narrow range": lambda x: x[..., 1].astype(np.uint16) + 30_000,
    "dim colour": lambda x: x.astype(np.uint16) * 4,
    "metres": lambda x: x[..., 1] / 25.0,
    "signed": lambda x: x[..., 1].astype(np.int16) * 8 - 1000,
    "six bands": lambda x: np.dstack([x, x[..., ::-1] // 2]),
    "ten bands": lambda x: np.dstack([x, x, x, x[..., 0]]),
    "colour and mm": lambda x: np.dstack([x, x[..., 0].astype(np.uint16) * 20]),
}


@pytest.mark.parametrize("sensor", SENSORS)
def test_ranges_are_learned_for_any_sensor(scenes, sensor):
    X = [SENSORS[sensor](image) for image in scenes[0]]
    assert held_out_score(small(), X, scenes[1]) > 0.8


@pytest.mark.parametrize("hole", [0, np.nan])
def test_depth_holes_give_no_edges(scenes, hole):
    X = [
        np.dstack([image / 255, 1.0 + labels])
        for image, labels in zip(*scenes, strict=True)
    ]
    model = small(depth_channel=3).fit(X, scenes[1])
    wall = np.full((80, 80, 4), [0.5, 0.5, 0.5, 3.0])
    wall[20:50, 30:55, 3] = hole
    assert model.detect(X[0]).max() > 0.5
    assert model.detect(wall).max() < 0.05


def test_alpha_is_not_depth(scenes):
    X, y = scenes
    rgba = [np.dstack([image, np.full(image.shape[:2], 255, np.uint8)]) for image in X]
    assert_array_equal(
        small().fit(rgba[:4] + X[4:], y).nodes_, small().fit(X, y).nodes_
    )


@pytest.mark.parametrize("width", [40, 100])
def test_a_bare_volume_is_told_to_become_a_volume(scenes, width):
    X, y = scenes
    model = small().fit([image[..., 0] for image in X], y)
    with pytest.raises(ValueError, match=r"sedge\.Volume"):
        model.detect(np.zeros((20, 50, width), np.uint8))


def test_wrong_channel_count_names_both_counts(scenes):
    X, y = scenes
    model = small(depth_channel=3).fit([np.dstack([x, x[..., 0]]) for x in X], y)
    with pytest.raises(ValueError, match=r"3 channels.*fitted on 4"):
        model.detect(X[0])
    with pytest.raises(ValueError, match="opaque alpha"):
        model.detect(np.dstack([X[0], np.full_like(y[0], 255)]))


def test_another_bit_depth_than_in_training_is_refused(scenes):
    X, y = scenes
    model = small().fit([image[..., 0].astype(np.uint16) for image in X], y)
    with pytest.raises(ValueError, match="bit depth"):
        model.detect(X[0][..., 0])


def test_channels_beyond_the_memory_limit_are_sampled(scenes, monkeypatch):
    monkeypatch.setattr(_sampling, "MAX_CHANNEL_BYTES", 1_500_000)
    X = [np.tile(image, (2, 2, 1)) for image in scenes[0]]
    y = [np.tile(labels, (2, 2)) for labels in scenes[1]]
    assert small().fit(X, y).score(*scenes) > 0.6


def test_progress_is_shown_only_when_asked(scenes, capsys):
    small().fit(*scenes)
    assert capsys.readouterr() == ("", "")
    small(verbose=True).fit(*scenes)
    assert "Growing trees" in capsys.readouterr().err


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_every_thread(scenes, monkeypatch, request, n_jobs):
    """Growth is made to last, so that only the interrupt can stop the threads."""
    calls = []

    class SlowKernels:
        def Grower(self, *arguments):
            return self

        def grow(self, effort):
            calls.append(effort)
            time.sleep(0.002)
            if interrupt.acquire(blocking=False):
                _thread.interrupt_main()
            return len(calls) > 5000

    # A background process starts with this signal ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    interrupt = threading.Lock()
    monkeypatch.setattr(_trees, "_kernels", SlowKernels())
    model = small(n_jobs=n_jobs)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*scenes)
    n_calls = len(calls)
    time.sleep(0.1)
    assert len(calls) <= n_calls + n_jobs
    assert not hasattr(model, "nodes_")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (X[0], y[0]), r"detect\(image\).*\[image\]"),
        (lambda X, y: (y, X), r"y\[0\] looks like a photograph.*swapped"),
        (lambda X, y: ([x.astype("i8") for x in X], y), r"X\[0\] has dtype int64"),
        (lambda X, y: ([], []), "empty"),
        (lambda X, y: (X, y[:-1]), "7 items for 8 images"),
        (lambda X, y: (X, None), "y must be"),
        (lambda X, y: (X, y[::-1]), r"y\[0\] has shape"),
        (lambda X, y: (X, [0 * labels for labels in y]), "no boundary"),
        (lambda X, y: ([*X[:7], X[7] * 1.0], y), r"X\[7\].*differ in their unit"),
        (lambda X, y: ([*X[:7], X[7] + np.inf], y), r"X\[7\].*infinity"),
        (lambda X, y: ([*X[:7], X[7][..., :2]], y), r"X\[7\] has 2 channels"),
        (lambda X, y: (["a.png"] * 8, y), r"X\[0\].*read_image"),
    ],
)
def test_bad_training_data_is_named(scenes, spoil, message):
    with pytest.raises((ValueError, TypeError), match=message):
        small().fit(*spoil(*scenes))


@pytest.mark.parametrize(
    "parameters",
    [
        {"n_estimators": 0},
        {"n_patches": 1e6},
        {"n_patches": 10**12},
        {"feature_fraction": np.nan},
        {"min_edge_share": 0.9},
        {"min_samples_split": 1},
        {"colour": "rgb"},
        {"depth_channel": 1},
        {"sharpen": -1},
        {"stride": 3},
        {"n_trees_eval": 0},
        {"n_trees_eval": 1.3},
        {"n_tree_groups": 3},
    ],
    ids=str,
)
def test_bad_parameter_is_named(scenes, parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        small(**parameters).fit(*scenes)
