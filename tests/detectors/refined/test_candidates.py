import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import sedge
from sedge._imaging._bands import Bands
from sedge.detectors._refined._appearance import Appearance, describe_slopes
from sedge.detectors._refined._candidates import Candidates
from sedge.detectors._refined._context_cues import contour_cues, region_cues
from sedge.detectors._refined._grids import Grid, compare_rows, halve, multiply
from sedge.detectors._refined._palette import (
    COLOURS,
    TEXTURES,
    Palette,
    colour_cues,
    texture_cues,
)
from sedge.detectors._refined._side_cues import (
    _measure_statistics,
    contrast_cues,
    profile_cues,
)

RGB = Bands(np.float32([[0, 1]] * 3), colour=True)
WHITE = np.float32(255)


def observe(image, strength=2, piece_size=1):
    appearance = Appearance.of(np.atleast_3d(image), RGB)
    slope = ndimage.gaussian_gradient_magnitude(appearance.channels[0] / WHITE, 1)
    edges = np.minimum(strength * slope, 1)
    return Candidates(edges, appearance.half_channels[0], piece_size, None), appearance


def palette(clustering, appearance):
    return Palette(clustering, appearance, clustering.allocate(appearance))


def chi_squared(first, second):
    return ((first - second) ** 2 / (first + second + 1e-4)).sum(axis=0) / 2


@pytest.fixture(scope="module")
def candidates(photo):
    return observe(photo[:61, :75])[0]


def read_plainly(candidates, grid, across, along=0):
    downs, rights = candidates.downs, candidates.rights
    points = [
        candidates.rows + across * downs + along * rights,
        candidates.columns + across * rights - along * downs,
    ]
    at = (np.array(points) + 0.5) / grid.cell - 0.5
    planes = np.moveaxis(grid.values, -1, 0)
    return np.array(
        [ndimage.map_coordinates(p, at, order=1, mode="nearest") for p in planes]
    )


def random_grid(depth, cell):
    shape = -(-61 // cell), -(-75 // cell), depth
    return Grid(np.random.default_rng(depth).random(shape, np.float32), cell)


@pytest.mark.parametrize(("depth", "cell"), [(1, 1), (4, 2), (7, 4), (13, 128)])
@pytest.mark.parametrize("offset", [(0, 0), (2.5, -1.5), (-90, 40)])
def test_reading_interpolates(instruction_set, candidates, depth, cell, offset):
    grid = random_grid(depth, cell)
    expected = read_plainly(candidates, grid, *offset)
    assert_allclose(candidates.read(grid, *offset), expected, atol=1e-4)


@pytest.mark.parametrize("depth", [16, 32, 64])
def test_chi_squared(instruction_set, candidates, depth):
    grid = random_grid(depth, 4)
    sides = [read_plainly(candidates, grid, across) for across in (6, -16)]
    assert_allclose(candidates.compare(grid, 1.5, -4), chi_squared(*sides), rtol=1e-4)
    rows, first, second = grid.values[0], [0, 3, 3], [5, 1, 3]
    expected = chi_squared(rows[first].T, rows[second].T)
    assert_allclose(compare_rows(rows, first, second), expected, rtol=1e-5)


def test_other_numbers_of_bins_are_refused(candidates):
    with pytest.raises(ValueError, match="bins"):
        candidates.compare(random_grid(80, 4))


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 41, 1), (9, 8, 3), (6, 7, 32)])
def test_halving(instruction_set, shape):
    planes = expected = np.random.default_rng(0).random(shape, np.float32)
    for axis in (0, 1):
        expected = ndimage.correlate1d(
            expected, np.array([1, 3, 3, 1]) / 8, axis, mode="nearest", origin=-1
        )
    halved = Grid(planes, 4).halved()
    assert halved.cell == 8
    assert_allclose(halved.values, expected[::2, ::2], atol=1e-6)


@pytest.mark.parametrize("cell", [1, 2])
def test_counting_labels(instruction_set, cell):
    labels = np.random.default_rng(0).integers(16, size=(7, 11), dtype=np.uint8)
    side = 4 // cell
    padded = np.eye(16)[np.pad(labels, [(0, 1), (0, 1)], mode="edge")]
    expected = padded.reshape(8 // side, side, 12 // side, side, 16).mean(axis=(1, 3))
    grid = Grid.allocate((7 * cell, 11 * cell), 16, 4)
    grid.count_labels(labels, cell)
    assert_array_equal(grid.values, expected)


@pytest.mark.parametrize("width", [5, 32, 64])
def test_multiplying(instruction_set, width):
    random = np.random.default_rng(0)
    left = random.random((150, 20), np.float32).round(0)
    right = random.random((150, width), np.float32)
    for laid_out in left.T, left.T.copy():
        assert_allclose(multiply(laid_out, right), left.T @ right, rtol=1e-5)


def test_links_against_a_plain_search(instruction_set, photo):
    found = observe(photo[:40, :50])[0]
    n, index = len(found), dict(zip(found.pixels, range(len(found)), strict=True))
    normals = np.column_stack([found.downs, found.rights])

    def successor(i, sign):
        (down, right), options = normals[i], []
        for step in (3, 5):
            for shift in np.float32(0.7) * np.arange(-2, 3, dtype=np.float32):
                y = (
                    int(found.rows[i] + sign * step * right + shift * down + 0.5 + 9)
                    - 9
                )
                x = int(found.columns[i] - sign * step * down + shift * right + 9.5) - 9
                j = index.get(y * 50 + x) if 0 <= x < 50 else None
                if j is not None and abs(cos := sign * normals[i] @ normals[j]) > 0.5:
                    merit = found.strengths[j] * cos**2 * (7 - abs(shift))
                    options.append((merit, j + n * (cos < 0)))
            if options:
                return max(options)[1]
        return 2 * n

    expected = [successor(i, sign) for sign in (1, -1) for i in range(n)]
    assert_array_equal(found.links, [*expected, 2 * n])


@pytest.mark.parametrize("shape", [(1, 1), (2, 41), (19, 8), (6, 3)])
def test_slopes(instruction_set, shape):
    levels = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    plane = levels.astype(float)
    down, right = (ndimage.correlate1d(plane, [-0.5, 0, 0.5], axis) for axis in (0, 1))
    slope = np.hypot(down, right)
    grain = (right + 1j * down) ** 2 / (slope + 1)
    detail = np.abs(ndimage.laplace(plane)) ** 0.5
    expected = [slope**0.5, detail, grain.real, grain.imag, slope]
    assert_allclose(describe_slopes(levels), list(map(halve, expected)), atol=2e-3)


@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 41, 1), (19, 8, 3), (6, 35, 5)])
def test_statistics_of_cells(instruction_set, shape):
    image = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    bands = Bands(np.float32([[0, 1]] * shape[2]), colour=shape[2] > 1)
    found = Appearance.of(image, bands)
    assert_array_equal(found.half_bands, list(map(halve, image.transpose(2, 0, 1))))
    assert_array_equal(found.half_channels, list(map(halve, found.channels)))

    lightness, others = found.half_channels[0], found.half_channels[1:]
    slopes = [ndimage.correlate1d(others, [-0.5, 0, 0.5], axis) for axis in (1, 2)]
    mottle = np.square(slopes).sum(axis=(0, 1)) ** 0.25
    expected = [*found.slopes, mottle, lightness**2, *found.half_channels]
    if bands.colour:
        red, green, blue = found.half_bands[:3]
        for first, second in (red, green), ((red + green) / 2, blue):
            expected.append((first - second) / (first + second + 16))
    grid = _measure_statistics(found, None)
    assert_allclose(grid.values, np.dstack(expected), rtol=1e-5)


@pytest.mark.parametrize("size", [2, 5, 32])
def test_pieces_are_short_connected_and_lose_only_specks(instruction_set, photo, size):
    single, pieces = (observe(photo[:61, :75], 6, each)[0] for each in (1, size))
    assert len(pieces) < len(single) / min(size - 0.5, 3)
    assert np.isin(single.pixels[single.strengths >= 0.15], pieces.pixels).all()
    assert np.isin(pieces.pixels, single.pixels).all()
    numbers = pieces.paint(np.arange(1, len(pieces) + 1))
    for index in range(len(pieces)):
        own = numbers == index + 1
        assert ndimage.label(own, np.ones((3, 3)))[1] == 1
        place = pieces.rows[index], pieces.columns[index]
        assert np.hypot(*(np.argwhere(own) - place).T).max() <= size + 1
        assert pieces.strengths[index] == pytest.approx(pieces.edges[own].mean(), 1e-5)


def test_a_straight_crest_is_cut_evenly_and_linked_in_order(instruction_set):
    edges = np.zeros((42, 21), np.float32)
    edges[:, 9:12] = 0.3, 0.6, 0.3
    lightness = np.tile(np.arange(11, dtype=np.float32), (21, 1))
    found = Candidates(edges, lightness, 5, None)
    assert_array_equal(found.sizes, [5] * 8)
    assert_array_equal(found.rows, np.arange(3, 41, 5))
    assert_allclose([found.columns, found.rights], [[10] * 8, [1] * 8])
    assert_array_equal(found.links[:8], [1, 2, 3, 4, 5, 6, 7, 16])


@pytest.mark.parametrize("shape", [(40, 51), (1, 51), (41, 2)])
def test_painting_a_halved_grid(instruction_set, shape):
    edges = np.random.default_rng(0).random(shape, np.float32)
    found = Candidates(edges, halve(edges), 3, None)
    channels = [found.strengths, found.downs, found.rights, found.rows / 50]
    expected = Grid.stack([found.paint(each) for each in channels]).halved()
    assert expected.values.any()
    assert_allclose(found.paint_grid(channels, None).values, expected.values, atol=1e-6)


def test_sums_along_contours_against_a_plain_walk(candidates):
    n, links = len(candidates), candidates.links
    values = np.append(np.tile(candidates.strengths, 2), 0)
    states, total = np.arange(2 * n), np.zeros(2 * n)
    found = candidates.sum_along([candidates.strengths], (2, 8))
    assert list(found) == [2, 8]
    for n_links in range(1, 9):
        states = links[states]
        total += values[states]
        if n_links in found:
            assert_allclose(np.ravel(found[n_links]), total, atol=1e-5)


def test_normals_point_to_the_lighter_side():
    disc = np.hypot(*np.ogrid[-30:31, -30:31]) < 20
    for image, sign in (disc, -1), (~disc, 1):
        found = observe(np.uint8(255) * image)[0]
        outward = (found.rows - 30) * found.downs + (found.columns - 30) * found.rights
        assert (sign * outward > 18).all()
        # A closed contour never ends.
        assert (contour_cues(found, found.strengths)["length"] == 65).all()


def test_spreading_gives_ridges_that_thin_back(candidates):
    values = candidates.strengths * (0.2 + 0.8 * candidates.columns / 75)
    spread = candidates.spread(values)
    assert_allclose(spread.take(candidates.pixels), values, atol=0.01)
    thin = sedge.non_max_suppression(spread, border=1)
    assert np.mean(thin.take(candidates.pixels) > 0) > 0.85


@pytest.mark.parametrize("shape", [(40, 51), (1, 51), (41, 2)])
def test_spreading_against_plain_blurs(instruction_set, shape):
    edges = np.random.default_rng(0).random(shape, np.float32)
    found = Candidates(edges, halve(edges), 3, None)
    values = np.abs(found.downs)
    taps = np.array([1, 3, 6, 8, 6, 3, 1]) / 28
    scored, strength = (
        ndimage.correlate(thin, np.outer(taps, taps))
        for thin in (found.paint(values), edges * found.paint(np.ones(len(found))))
    )
    expected = np.minimum(edges * (scored + 2e-5) / (strength + 1e-4), 1)
    assert_allclose(found.spread(values), expected, atol=1e-5)


def test_stripes_count_as_one_material():
    image = np.full((64, 128, 3), (40, 160, 40), np.uint8)
    image[:, :64] = 255 * (np.arange(64)[:, None] // 4 % 2 == 0)
    found, appearance = observe(image, 4)
    inside, outline = found.columns < 44, np.abs(found.columns - 63.5) < 1
    colours = colour_cues(found, palette(COLOURS, appearance))
    textures = texture_cues(found, palette(TEXTURES, appearance))
    for cue in colours["mixed chi2 at 4"], textures["chi2 at 4 after 3"]:
        assert cue[outline].min() > 5 * cue[inside].max()


def test_focus_tells_a_step_from_a_ramp():
    step = np.repeat([[50.0] * 30 + [200.0] * 30], 40, axis=0)
    cues = []
    for sigma in (0, 2.5):
        found, appearance = observe(
            ndimage.gaussian_filter(step, sigma).astype(np.uint8)
        )
        cues.append(contrast_cues(found, appearance) | profile_cues(found, appearance))
    for name in "sharpness", "focus at 2":
        assert cues[0][name].min() > cues[1][name].max()
    assert_allclose(cues[0]["step 0 at 8"], cues[1]["step 0 at 8"], rtol=0.1)


def test_regions_are_measured_on_both_sides():
    image = np.zeros((50, 80), np.uint8)
    image[:, 20:] = 200
    found, appearance = observe(image)
    scores = np.full(len(found), 0.8, np.float32)
    cues = region_cues(
        found, scores, appearance, {"colour": palette(COLOURS, appearance)}
    )
    assert_allclose(cues["smaller area"], 50 * 20, rtol=0.06)
    assert_allclose(cues["larger area"], 50 * 60, rtol=0.02)
    assert cues["colour chi2"].min() > 0.85
    assert cues["height at 2"].min() > 0.5
