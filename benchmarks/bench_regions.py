"""Time, memory and accuracy of hierarchies, scribbles and region scores."""

from functools import partial

import numpy as np
from common import (
    make_parser,
    opencv_seconds,
    peak_megabytes,
    print_table,
    seconds,
    seconds_per_image,
)

import sedge
from sedge.metrics import boundary_scores, region_scores
from sedge.segmentation import (
    cut,
    normalized_cut,
    segment_from_scribbles,
    ultrametric_contour_map,
)

LARGE = (3000, 4000)


def higra_hierarchy(edges, orientations):
    import higra as hg

    graph = hg.get_4_adjacency_graph(edges.shape)
    weights = hg.weight_graph(graph, edges, hg.WeightFunction.max)
    angles = hg.weight_graph(graph, orientations, hg.WeightFunction.mean)
    tree, heights = hg.mean_pb_hierarchy(graph, weights, edge_orientations=angles)
    return hg.graph_4_adjacency_2_khalimsky(graph, hg.saliency(tree, heights))


def draw_scribbles(shape):
    scribbles = np.zeros(shape, np.uint8)
    height, width = shape
    scribbles[5:8, 5:-5] = 1
    scribbles[height // 2, width // 3 : -width // 3] = 2
    return scribbles


def accuracy(X, y):
    forest = sedge.load_pretrained()
    detectors = {
        "gPb": sedge.load_pretrained("gpb").detect_oriented,
        "SE+SH": forest.detect,
        "SE+MS+SH": sedge.Multiscale(forest).detect,
    }
    rows = []
    for name, detect in detectors.items():
        maps = [detect(image) for image in X]
        for globalize in True, False:
            ucms = [ultrametric_contour_map(m, globalize=globalize) for m in maps]
            b, r = boundary_scores(y, ucms), region_scores(y, ucms)
            scores = b.ods, b.ois, b.ap, r.covering_ods, r.covering_ois, r.covering_best
            scores += r.pri_ods, r.vi_ods, r.covering_threshold
            rows.append([name, globalize, *(f"{score:.4f}" for score in scores)])
    header = ["edges", "globalize", "ODS", "OIS", "AP", "covering", "its OIS", "best"]
    print_table([*header, "PRI", "VI", "covering at"], rows)


def into_k_regions(X, y):
    forest = sedge.load_pretrained()
    ucms = [ultrametric_contour_map(forest.detect(image)) for image in X]
    rows = []
    for n_regions in 3, 6, 12:
        for divide in cut, normalized_cut:
            labels = [divide(ucm, n_regions=n_regions) for ucm in ucms]
            r = region_scores(y, labels)
            scores = r.covering_ods, r.pri_ods, r.vi_ods
            rows.append([n_regions, divide.__name__, *(f"{s:.3f}" for s in scores)])
    print_table(["regions", "SE+SH divided by", "covering", "PRI", "VI"], rows)


def speed(X, y, opencv_model):
    from skimage.segmentation import watershed

    detector, gpb = (
        sedge.Multiscale(sedge.load_pretrained()),
        sedge.load_pretrained("gpb"),
    )
    maps = [detector.detect(image) for image in X]
    stacks = [gpb.detect_oriented(image) for image in X]
    ucms = [ultrametric_contour_map(edges) for edges in maps]
    scribbles = [draw_scribbles(edges.shape) for edges in maps]
    angles = [sedge.edge_orientation(edges) for edges in maps]
    steps = {
        "hierarchy of a map": lambda i: ultrametric_contour_map(maps[i]),
        "hierarchy of a stack": lambda i: ultrametric_contour_map(stacks[i]),
        "Higra's mean_pb_hierarchy": lambda i: higra_hierarchy(maps[i], angles[i]),
        "cut by threshold": lambda i: cut(ucms[i], threshold=0.16),
        "cut by number": lambda i: cut(ucms[i], n_regions=20),
        "normalised cut into 6": lambda i: normalized_cut(ucms[i], 6),
        "scribbles": lambda i: segment_from_scribbles(ucms[i], scribbles[i]),
        "scikit-image's seeded watershed": lambda i: watershed(maps[i], scribbles[i]),
        "region scores": lambda i: region_scores([y[i]], [ucms[i]]),
    }
    rows = [
        [
            name,
            f"{1000 * seconds_per_image(step, range(len(X))):.1f}",
            f"{peak_megabytes(step, 0):.0f}",
        ]
        for name, step in steps.items()
    ]
    if opencv_model:
        time = opencv_seconds(opencv_model, X)
        rows.append(["OpenCV's detectEdges", f"{1000 * time:.1f}", ""])
    print_table(["481x321", "ms", "MB in NumPy"], rows)
    n_copies = 200 // len(X)
    time = seconds(region_scores, y * n_copies, ucms * n_copies, repeats=1)
    print(f"\nRegion scores of {n_copies * len(X)} hierarchies: {time:.2f} s")


def large(image):
    edges = sedge.load_pretrained().detect(image)
    margins = [(0, large - n) for large, n in zip(LARGE, edges.shape, strict=True)]
    maps = {
        "mirrored photograph": np.pad(edges, margins, "symmetric"),
        "white noise": np.random.default_rng(0).random(LARGE, np.float32),
    }
    rows = []
    for name, edges in maps.items():
        ucm = ultrametric_contour_map(edges)
        steps = (
            partial(ultrametric_contour_map, edges),
            partial(cut, ucm, threshold=0.16),
            partial(segment_from_scribbles, ucm, draw_scribbles(LARGE)),
        )
        times = [f"{seconds(step, repeats=1):.2f}" for step in steps]
        rows.append([name, *times, f"{peak_megabytes(steps[0]):.0f}"])
    print_table(["12 MP", "hierarchy, s", "cut, s", "scribbles, s", "MB"], rows)


def main():
    parts = ("accuracy", "k-regions", "speed", "large")
    parser = make_parser(__doc__)
    parser.add_argument("--split", default="test")
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    args = parser.parse_args()
    n_images = None if {"accuracy", "k-regions"} & set(args.only) else 10
    X, y = sedge.datasets.load_bsds500(
        args.data / "BSDS500", args.split, n_images=n_images
    )
    if "accuracy" in args.only:
        accuracy(X, y)
    if "k-regions" in args.only:
        into_k_regions(X, y)
    if "speed" in args.only:
        speed(X[:10], y[:10], args.opencv_model)
    if "large" in args.only:
        large(X[0])


if __name__ == "__main__":
    main()
