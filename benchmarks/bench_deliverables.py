"""Time and check object scores, volume files, tracing, polygons and the fields."""

import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
from common import make_parser, print_table, seconds
from scipy import ndimage
from skimage import draw, measure, metrics, morphology

import sedge
from sedge import io
from sedge.curves import trace_lines
from sedge.metrics import object_scores
from sedge.segmentation import ObjectSegmenter, measure_objects


def nuclei_mosaic(data, n_side):
    """Return the labels of real nuclei, tiled to a square."""
    maps = map(io.read_labels, io.list_files(data / "nuclei/test/labels"))
    tiles = [labels[:256, :256].astype(np.int32) for labels in maps]
    tiles = [
        np.where(t, t + 1000 * n, 0) for n, t in enumerate((tiles * 99)[: n_side**2])
    ]
    rows = [tiles[n : n + n_side] for n in range(0, len(tiles), n_side)]
    return sedge.Objects(np.block(rows)).labels.astype(np.int32)


def crack_mask(side):
    """Return random walks 1 to 7 pixels wide, some of them broken."""
    random, mask = np.random.default_rng(0), np.zeros((side, side), bool)
    for radius in range(4):
        lines = np.zeros_like(mask)
        for _ in range(side**2 // 250_000 + 1):
            turns = random.normal(0, 0.3, 40).cumsum() + random.uniform(0, 7)
            walk = np.cumsum(10 * np.exp(1j * turns)) + side * random.random(2) @ [
                1,
                1j,
            ]
            ends = np.column_stack([walk.real, walk.imag]).astype(int)
            for start, stop in pairwise(ends):
                is_inside = min(*start, *stop) >= 0 and max(*start, *stop) < side
                if is_inside and random.random() > 0.03:
                    lines[draw.line(*start, *stop)] = True
        mask |= ndimage.binary_dilation(lines, morphology.disk(radius))
    return mask


def row(job, ours, peer_name, peer):
    ours()
    own, other = seconds(ours), seconds(peer)
    return (
        job,
        f"{1000 * own:.1f}",
        peer_name,
        f"{1000 * other:.1f}",
        f"{other / own:.1f}",
    )


def score_rows(data):
    volume = io.read_volume(data / "gala/test-gt.lzf.h5").array
    jobs = {"256²": nuclei_mosaic(data, 1), "2048²": nuclei_mosaic(data, 8)}
    for name, truth in (jobs | {"50×100×200": volume}).items():
        pair = truth, np.roll(truth, 2, axis=-1)
        yield row(
            f"`object_scores`, {name}",
            lambda pair=pair: object_scores(*pair),
            "scikit-image's Rand error and VI",
            lambda pair=pair: (
                metrics.adapted_rand_error(*pair),
                metrics.variation_of_information(*pair, ignore_labels=[0]),
            ),
        )


def measurement_rows(data):
    labels = nuclei_mosaic(data, 8)
    names = "label area centroid equivalent_diameter_area bbox perimeter_crofton"
    names += " axis_major_length axis_minor_length intensity_mean"
    yield row(
        f"`measure_objects`, {labels.max():,} nuclei",
        lambda: measure_objects(labels, labels),
        "`regionprops_table`",
        lambda: measure.regionprops_table(labels, labels, names.split()),
    )


def file_rows(data, folder):
    import h5py
    import tifffile
    import zarr

    array = np.tile(io.read_volume(data / "gala/test-image.h5").array, (2, 5, 3))
    readers = {
        "a.tif": ("tifffile", tifffile.imread),
        "a.h5": ("h5py", lambda path: h5py.File(path)["data"][...]),
        "a.zarr": ("Zarr", lambda path: zarr.open(path, mode="r")[...]),
    }
    for name, (peer, read) in readers.items():
        io.write_volume(path := str(folder / name), array)
        yield row(
            f"`read_volume`, 100×500×600, {name[1:]}",
            lambda path=path: io.read_volume(path),
            peer,
            lambda path=path, read=read: read(path),
        )


def tracing_rows():
    for side in 512, 4096:
        mask = crack_mask(side)
        yield row(
            f"`trace_lines`, {side}²",
            lambda mask=mask: trace_lines(mask),
            "`skeletonize` and a distance map",
            lambda mask=mask: (
                morphology.skeletonize(mask),
                ndimage.distance_transform_edt(mask),
            ),
        )


def write_with_rasterio(path, labels):
    import pyogrio
    import shapely
    from rasterio.features import shapes

    found = shapes(labels, labels > 0)
    pieces = [shapely.geometry.shape(piece) for piece, _ in found]
    # A coverage needs a vertex wherever a neighbour has one.
    simple = shapely.coverage_simplify(shapely.segmentize(pieces, 1), 1)
    options = {"geometry_type": "Polygon", "crs": "EPSG:32632"}
    pyogrio.raw.write(path, shapely.to_wkb(simple), [], [], **options)


def polygon_rows(data, folder):
    fields = read_fields(data)[1].labels.astype(np.int32)
    for n in 1, 4:
        labels = measure.label(np.tile(fields, (n, n))).astype(np.int32)
        yield row(
            f"`write_polygons`, {labels.max():,} fields",
            lambda labels=labels: io.write_polygons(folder / "a.gpkg", labels),
            "rasterio and `coverage_simplify`",
            lambda labels=labels: write_with_rasterio(folder / "b.gpkg", labels),
        )


def speed(data):
    with tempfile.TemporaryDirectory() as name:
        rows = [
            *score_rows(data),
            *measurement_rows(data),
            *file_rows(data, Path(name)),
            *tracing_rows(),
            *polygon_rows(data, Path(name)),
        ]
    print_table(["Job", "ms", "Peer", "ms", "Times as fast"], rows)


def draw_bar(length, width, angle, is_round, random, fineness):
    """Draw a bar anywhere within its pixel, with shades from finer samples."""
    side = length + 30
    places = np.arange(side * fineness) / fineness - side / 2
    down, across = random.random(2)
    local = (places + across + 1j * (places[:, None] + down)) * np.exp(-1j * angle)
    past = np.maximum(abs(local.real) - length / 2, 0)
    inside = past**2 + local.imag**2 <= (width / 2) ** 2
    inside &= is_round | (past == 0)
    return inside.reshape(side, fineness, side, fineness).mean(axis=(1, 3))


def accuracy(data, length=200, short=100, n_angles=36):
    """Trace bars at every angle, and exactly along the grid and its diagonals."""
    random, rows = np.random.default_rng(0), []

    def trace(length, width, angles, fineness=1):
        bars = [
            draw_bar(length, width, angle, is_round, random, fineness)
            for angle in angles
            for is_round in (True, False)
        ]
        return trace_lines(np.hstack(bars))

    on_grid = np.arange(8) * np.pi / 4
    for width in 2, 3, 4, 5, 9, 15:
        angles = (np.arange(n_angles) + random.random()) * np.pi / n_angles
        lines, aligned = trace(length, width, angles), trace(length, width, on_grid)
        shaded = trace(short, width, [*on_grid, *angles[::4]], fineness=6)
        errors = 100 * abs(np.append(lines.length, aligned.length) / length - 1)
        worst = [abs(each.width - width).max() for each in (lines, aligned, shaded)]
        shaded_error = 100 * abs(shaded.length / short - 1).max()
        numbers = errors.mean(), errors.max(), *worst, shaded_error
        rows.append([width, *(f"{number:.2f}" for number in numbers)])
    header = ["Width", "Length, mean %", "Worst %", "Width, worst px"]
    print_table([*header, "Along the grid", "With shades", "Their length, %"], rows)


def read_fields(data, unlabelled=None):
    image, shapes = (
        data / "fields-denmark" / n for n in ("RGB_small.tif", "marker2016_small.shp")
    )
    return io.read_raster(image), io.read_objects(
        shapes, image=image, unlabelled=unlabelled
    )


def fields(data):
    """Train on the western half and score the eastern."""
    from bench_objects import PixelForest

    rows = []
    for unlabelled, land in (0, "unlabelled"), (None, "background"):
        image, truth = read_fields(data, unlabelled)
        middle = image.shape[1] // 2
        halves = [np.s_[:, :middle], np.s_[:, middle:]]
        X = [np.ascontiguousarray(image.pixels[half]) for half in halves]
        y = [truth.crop(*half) for half in halves]
        for name, model in [
            ("`ObjectSegmenter`", ObjectSegmenter(random_state=0)),
            ("Pixel forest", PixelForest(has_background=unlabelled is None)),
        ]:
            scores = object_scores(y[1], model.fit(X[:1], y[:1]).segment(X[1]))
            numbers = scores.f1, scores.panoptic_quality, scores.vi
            rows.append([land, name, *(f"{number:.2f}" for number in numbers)])
    print_table(["Other land", "Model", "F1", "Panoptic quality", "VI"], rows)


def main():
    parts = {part.__name__: part for part in (speed, accuracy, fields)}
    parser = make_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    args = parser.parse_args()
    for name in args.only:
        parts[name](args.data)


if __name__ == "__main__":
    main()
