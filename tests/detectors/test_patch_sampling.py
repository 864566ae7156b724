"""What the two patch forests draw from their annotations, and where they keep it."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

from sedge import Regions, SketchTokensDetector, StructuredEdgeDetector
from sedge._runtime._windows import shape_of, split, whole
from sedge.detectors._patch_forest._augmentation import Augmentation
from sedge.detectors._patch_forest._channel_store import ChannelStore
from sedge.detectors._patch_forest._features import ChannelLayout
from sedge.detectors._sketch_tokens._sampling import TokenSampler, learn_tokens
from sedge.detectors._structured._sampling import MaskSampler


def training_set(X, y):
    model = StructuredEdgeDetector()
    return model._training_set(model._training_data(X, y), seed=0)


def unchanged(training):
    return Augmentation(frozenset(), training.bands)


def positions(addresses, store):
    """Return the grid points of patches, for an image that is one block."""
    rows, in_row = np.divmod(np.concatenate(addresses), store.strides.row)
    return rows, in_row // store.strides.column


@pytest.fixture(scope="module")
def partly_ignored(scenes):
    ignore = np.zeros(scenes[1][0].shape, bool)
    ignore[40:90, 50:120] = True
    return training_set(scenes[0][:1], [Regions(scenes[1][0], ignore=ignore)]), ignore


def test_no_mask_covers_an_ignored_pixel(partly_ignored):
    training, ignore = partly_ignored
    sampler = MaskSampler(training, unchanged(training), 2, 10**6)
    drawn = [part for (patches,) in sampler.draw() for part in patches[:2]]
    rows, columns = positions(drawn, sampler.store)
    covers = ndimage.maximum_filter(np.pad(ignore, (0, 1)), 16)
    assert len(rows) > 3000
    assert not covers[2 * rows, 2 * columns].any()


def test_no_token_lies_near_an_ignored_pixel(partly_ignored):
    training, ignore = partly_ignored
    means, _ = learn_tokens(training, unchanged(training), 3)
    sampler = TokenSampler(training, unchanged(training), means, 0.5, 10**6)
    pool = sampler.draw(10**6)
    rows, columns = positions([pool.contour, pool.background], sampler.store)
    assert ndimage.distance_transform_edt(~ignore)[rows, columns].min() == np.hypot(
        4, 1
    )


@pytest.mark.parametrize("detector", [StructuredEdgeDetector, SketchTokensDetector])
def test_edges_under_an_ignored_area_are_not_learned_as_blank(detector):
    labels = np.tile(np.arange(80) // 40, (400, 1))

    def strength(n_labelled_rows, augment):
        y = Regions(labels, ignore=np.indices(labels.shape)[0] >= n_labelled_rows)
        model = detector(2, min_samples_split=8, min_samples_leaf=2, random_state=0)
        model.set_params(augment=augment).fit([0.5 * labels], [y])
        return model.detect(0.5 * labels)[:, 39].min()

    assert strength(70, augment=False) > 0.7
    # A forest that has seen every direction is less sure of one, ignored area or not.
    assert strength(70, augment=True) > 0.9 * strength(400, augment=True)


def test_the_store_deals_its_memory_evenly_and_keeps_the_worthiest_blocks():
    blocks = [split(whole((40, 40)), 10)] * 3 + [[]]
    store = ChannelStore(blocks, 3, ChannelLayout(2, 1, 12), 12 * 48 * 8, seed=0)
    assert store.data.nbytes <= 12 * 48 * 8
    assert sorted(store.n_kept) == [0, 2, 2, 3]

    def compute(block, buffers):
        rows, columns = (np.arange(span.start, span.stop + 2) for span in block)
        planes = np.broadcast_arrays(rows[:, None], columns)
        return np.uint8(np.stack(planes, axis=1)[:, :, None]).repeat(2, axis=2)

    def worth(block):
        return 1 if block[0].start == 30 else 1e-9

    random = np.random.default_rng(0)
    kept = [each for i in range(3) for each in store.store(i, compute, worth, random)]
    for block, addresses in kept:
        assert block[0].start == 30
        rows, columns = np.indices(shape_of(block))
        assert_array_equal(store.data.flat[addresses], block[0].start + rows)
        stored = store.data.flat[addresses + store.strides.blur]
        assert_array_equal(stored, block[1].start + columns)
