"""What a network hands to the accumulator: tensors, batches and untrained output."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage, special

import sedge
from sedge.metrics import BoundaryScoreAccumulator, boundary_scores

ROWS = np.indices((60, 80))[0]
LABELS = np.stack([ROWS // 20, ROWS // 30, ROWS // 15])
MAPS = np.stack([0.5 * (ROWS == 19), 0.25 * (ROWS == 29), 0.75 * (ROWS == 5)])


class Tensor:
    """Refuses to become an array for the reasons that PyTorch's does."""

    def __init__(self, values, dtype="float32", obstacles=("grad", "gpu")):
        self.values, self.dtype, self.obstacles = values, dtype, set(obstacles)
        self.shape, self.ndim = values.shape, values.ndim

    def __len__(self):
        return len(self.values)

    def detach(self):
        return Tensor(self.values, self.dtype, self.obstacles - {"grad"})

    def cpu(self):
        return Tensor(self.values, self.dtype, self.obstacles - {"gpu"})

    def float(self):
        return Tensor(self.values, "float32", self.obstacles)

    def numpy(self):
        if self.obstacles or self.dtype == "bfloat16":
            raise TypeError("This tensor cannot become an array.")
        return self.values.astype(self.dtype)


@pytest.mark.parametrize(
    "maps",
    [
        MAPS,
        list(MAPS),
        Tensor(MAPS),
        Tensor(MAPS[:, None], "float16"),
        Tensor(MAPS[:, None], "bfloat16"),
        [Tensor(each) for each in MAPS],
    ],
)
def test_a_batch_scores_as_its_images_do(maps):
    expected = boundary_scores(list(LABELS), list(MAPS)).counts
    for y in LABELS, [[each] for each in LABELS], Tensor(LABELS[:, None], "int64"):
        accumulator = BoundaryScoreAccumulator()
        accumulator.update(y, maps)
        assert_array_equal(accumulator.compute().counts, expected)


def test_a_batch_of_one_takes_its_truth_nested_or_not():
    accumulator = BoundaryScoreAccumulator()
    annotators = list(LABELS[:2])
    for y in annotators, [annotators]:
        accumulator.update(y, Tensor(MAPS[:1, None]))
    first, second = accumulator.compute().counts
    assert_array_equal(first, second)


def test_a_failed_batch_adds_nothing():
    accumulator = BoundaryScoreAccumulator()
    with pytest.raises(ValueError, match=r"maps\[2\].*sigmoid"):
        accumulator.update(LABELS, MAPS * [[[1]], [[1]], [[-1]]])
    assert len(accumulator) == 0


@pytest.mark.parametrize(("bias", "spread"), [(0, 0), (0, 0.1), (2, 0.3), (3, 3)])
@pytest.mark.parametrize("blur", [0, 2])
def test_an_untrained_networks_output_scores_low(bias, spread, blur):
    noise = ndimage.gaussian_filter(
        np.random.default_rng(0).normal(size=(60, 80)), blur
    )
    accumulator = BoundaryScoreAccumulator(nms=True)
    accumulator.update(LABELS[0], special.expit(bias + spread * noise / noise.std()))
    assert accumulator.compute().ods < 0.4


def test_the_guard_against_inverted_maps_has_a_switch():
    inverted = 1 - np.isin(ROWS, [19, 39])
    with pytest.raises(ValueError, match="inverted"):
        boundary_scores(LABELS[:1], [inverted])
    scores = boundary_scores(LABELS[:1], [inverted], nms=False, check_inverted=False)
    assert scores.ods < 0.1
    for maps in Tensor(inverted[None]), [Tensor(inverted)]:
        assert boundary_scores(LABELS[:1], maps, nms=False).ods == scores.ods


@pytest.mark.parametrize(
    ("dark", "max_value"),
    [
        (np.uint8([[255, 0, 204]]), None),
        (np.uint16([[65535, 0, 52428]]), None),
        (np.float32([[255, 0, 204]]), 255),
        (np.int64([[100, 0, 80]]), 100),
        (np.ma.array([[0, 0, 0.8]], mask=[[1, 0, 0]]), None),
        (sedge.Raster(np.array([[-9, 0, 0.8]]), nodata=-9), None),
    ],
)
def test_any_map_is_inverted_alike(dark, max_value):
    edges = sedge.check_edge_map(dark, invert=True, max_value=max_value)
    assert_array_equal(edges, np.float32([[0, 1, 0.2]]))


def test_values_above_a_declared_range_are_refused():
    with pytest.raises(ValueError, match="Raise max_value"):
        sedge.check_edge_map(np.uint8([[0, 200]]), max_value=100)
