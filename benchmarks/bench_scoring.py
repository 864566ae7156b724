"""Time the boundary benchmark and thinning, beside pyEdgeEval and OpenCV."""

import time
from functools import partial

import numpy as np
from common import (
    make_parser,
    opencv_detector,
    peak_megabytes,
    print_table,
    seconds,
    seconds_per_image,
)
from PIL import Image
from scipy import ndimage

import sedge
from sedge import io
from sedge.metrics import boundary_scores

TWELVE_MEGAPIXELS = (4242, 2831)


def load_hed(data):
    pairs = io.pair_files(data / "hed-maps", data / "BSDS500/data/groundTruth/test")
    y = [io.read_annotations(truth) for _, truth in pairs]
    return y, [io.read_edge_map(edges) / np.float32(255) for edges, _ in pairs]


def timed(function, *args, **kwargs):
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return result, time.perf_counter() - start


def thicken(edges):
    return np.minimum(1, 3 * ndimage.gaussian_filter(edges, 1.5))


def enlarge(array, resampling, size=TWELVE_MEGAPIXELS):
    return np.asarray(Image.fromarray(array).resize(size, resampling))


def mosaic(rng, size=TWELVE_MEGAPIXELS, tile=40):
    """Return small tiles, as in a micrograph, and a map of slightly different ones."""
    seeds = rng.random((2, size[0] * size[1] // tile**2)) * np.array(size)[:, None]
    tilings = []
    for points in seeds, seeds + rng.normal(0, 1.5, seeds.shape):
        is_far = np.ones(size, bool)
        is_far.flat[np.ravel_multi_index(points.astype(int), size, mode="clip")] = False
        nearest = ndimage.distance_transform_edt(
            is_far, return_distances=False, return_indices=True
        )
        tilings.append(sedge.Regions(np.ravel_multi_index(nearest, size)))
    strengths = ndimage.zoom(
        rng.random((size[0] // 10 + 1, size[1] // 10 + 1)), 10, order=1
    )
    return [tilings[0]], tilings[1].boundaries() * strengths[: size[0], : size[1]]


def bench_hed(args, y, maps):
    rows = []
    for n_jobs in 1, 2:
        scores, elapsed = timed(boundary_scores, y, maps, n_jobs=n_jobs)
        figures = [f"{each:.4f}" for each in (scores.ods, scores.ois, scores.ap)]
        rows.append([n_jobs, f"{elapsed:.2f}", *figures])
    print_table(["Threads", f"{len(maps)} HED maps, s", "ODS", "OIS", "AP"], rows)
    print(f"Peak memory: {peak_megabytes(boundary_scores, y[:10], maps[:10]):.0f} MB")


def bench_pyedgeeval(args, y, maps):
    from pyEdgeEval.common.binary_label import (
        evaluate_boundaries_threshold_multiple_gts as their_counts,
    )

    rows = []
    for truth, edges in zip(y[:2], maps[:2], strict=True):
        ours = boundary_scores([truth], [edges])
        lines = [annotation.boundaries() for annotation in truth]
        # Both run on one thread, so processor time holds on a busy machine too.
        start = time.process_time()
        boundary_scores([truth], [edges])
        middle = time.process_time()
        counts = their_counts(ours.thresholds, edges, lines)
        our_time, their_time = middle - start, time.process_time() - middle
        rates = np.array(counts[::2]) / np.maximum(counts[1::2], 1)
        gap = np.abs(rates - [ours.recall, ours.precision]).mean()
        times = f"{our_time:.4f}", f"{their_time:.1f}", f"{their_time / our_time:.0f}"
        rows.append([*times, f"{gap:.4f}"])
    print_table(["sedge, s", "pyEdgeEval, s", "Ratio", "Mean gap in P and R"], rows)


def bench_hard_maps(args, y, maps):
    rng = np.random.default_rng(0)
    thick = thicken(maps[0])
    large = enlarge(thick, Image.BICUBIC).clip(0, 1)
    large_truth = [sedge.Regions(enlarge(each.array, Image.NEAREST)) for each in y[0]]
    cases = [
        ("481x321, thinned", y[0], maps[0]),
        ("481x321, unthinned", y[0], thick),
        ("481x321, dense noise", y[0], rng.random(thick.shape, np.float32)),
        ("12 MP, thinned", large_truth, sedge.non_max_suppression(large)),
        ("12 MP, unthinned", large_truth, large),
        ("12 MP, dense noise", large_truth, rng.random(large.shape, np.float32)),
        ("12 MP, mosaic", *mosaic(rng)),
    ]
    rows = []
    for name, truth, edges in cases:
        results = []

        def score(truth=truth, edges=edges, results=results):
            start = time.process_time()
            scores = boundary_scores([truth], [edges], protocol="bsds500", nms=False)
            results += [f"{time.process_time() - start:.3g}", f"{scores.ods:.3f}"]

        memory = peak_megabytes(score)
        rows.append([name, len(truth), *results, f"{memory:.0f}"])
    print_table(["Map", "Annotators", "CPU s", "ODS", "Peak MB"], rows)


def bench_dense_truth(args, y, maps):
    (truth,), edges = mosaic(np.random.default_rng(0), (2000, 2000), tile=30)
    truths = [truth, sedge.Regions(np.roll(truth.array, (1, 2), axis=(0, 1)))]
    # More pixels than the truth has, so that the matcher must choose among them.
    doubled = np.maximum(edges, 0.6 * np.roll(edges, (9, 13), axis=(0, 1)))
    doubled = np.minimum(1, 2.2 * ndimage.gaussian_filter(doubled, 1))
    cases = [
        ("thin", edges, [3, 21, 200]),
        ("thin, unrelated", edges[::-1], [21]),
        ("unthinned", thicken(edges), [3, 6, 21, 200]),
        ("unthinned, every line doubled", doubled, [21]),
    ]
    rows = []
    for name, each, tolerances in cases:
        for pixels in tolerances:
            scores, elapsed = timed(
                boundary_scores, [truths], [each], tolerance=pixels, nms=False
            )
            precision = "approximate" if scores.approximate_images else "exact"
            rows.append([name, pixels, f"{elapsed:.1f}", precision])
    print_table(["4 MP map", "Tolerance, px", "Two annotators, s", "Precision"], rows)


def bench_published(args, y, maps):
    truths = args.data / "BSDS500/data/groundTruth/test"
    pairs = io.pair_files(args.data / "unthinned-maps", truths, allow_extra=True)
    y = [io.read_annotations(truth) for _, truth in pairs]
    raw = [io.read_edge_map(edges) for edges, _ in pairs]
    rules = {
        "published_thinning": sedge.published_thinning,
        "blur=0": partial(sedge.published_thinning, blur=0),
        "non_max_suppression": sedge.non_max_suppression,
    }
    rows = []
    for name, thin in rules.items():
        scores = boundary_scores(y, [thin(edges) for edges in raw], nms=False)
        figures = [f"{each:.4f}" for each in (scores.ods, scores.ois, scores.ap)]
        rows.append([name, f"{1000 * seconds_per_image(thin, raw):.2f}", *figures])
    print_table(["PiDiNet's maps", "ms", "ODS", "OIS", "AP"], rows)


def bench_thinning(args, y, maps):
    large = enlarge(thicken(maps[0]), Image.BICUBIC, (6146, 4083)).clip(0, 1)
    rows = [
        [
            n_jobs,
            f"{seconds(thin_with(n_jobs), large):.3f}",
            f"{peak_megabytes(thin_with(n_jobs), large):.0f}",
        ]
        for n_jobs in (1, 2)
    ]
    print_table(["Threads", "Thinning 25 MP, s", "Peak MB"], rows)
    if not args.opencv_model:
        return
    opencv = opencv_detector(args.opencv_model)

    def opencv_thin(edges):
        return opencv.edgesNms(edges, opencv.computeOrientation(edges), r=1, s=5)

    X, y = sedge.datasets.load_bsds500(args.data / "BSDS500", "val", n_images=50)
    soft = [opencv.detectEdges(image / np.float32(255)).clip(0, 1) for image in X]
    rows = []
    for name, thin in ("sedge", sedge.non_max_suppression), ("OpenCV", opencv_thin):
        scores = boundary_scores(y, [thin(edges) for edges in soft], nms=False)
        figures = [f"{each:.4f}" for each in (scores.ods, scores.ois, scores.ap)]
        rows.append([name, f"{1000 * seconds_per_image(thin, soft):.2f}", *figures])
    print_table(["Thinning 481x321", "ms", "ODS", "OIS", "AP"], rows)


def thin_with(n_jobs):
    return lambda edges: sedge.non_max_suppression(edges, n_jobs=n_jobs)


PARTS = {
    "hed": bench_hed,
    "thinning": bench_thinning,
    "published": bench_published,
    "dense": bench_dense_truth,
    "hard": bench_hard_maps,
    "pyedgeeval": bench_pyedgeeval,
}

if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument(
        "--parts",
        nargs="+",
        choices=PARTS,
        default=["hed", "thinning"],
        help="dense, hard and pyedgeeval take minutes (default: hed thinning)",
    )
    args = parser.parse_args()
    y, maps = load_hed(args.data)
    for part in args.parts:
        PARTS[part](args, y, maps)
        print()
