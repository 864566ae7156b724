"""Time, memory, accuracy and false alarms of sedge.curves."""

from functools import partial

import cv2
import numpy as np
from common import make_parser, peak_megabytes, print_table, seconds, seconds_per_image

import sedge
from sedge.curves import (
    line_segments,
    link_edges,
    meaningful_boundaries,
    meaningful_edgelets,
)
from sedge.metrics import boundary_scores

ALL_FEATURES = ("prior", "gradient", "texture")
EDGELET_OPTIONS = [
    {},
    {"length": 15},
    {"fusion": "max"},
    {"features": ALL_FEATURES},
    {"features": ALL_FEATURES, "length": 15},
    *({"features": feature} for feature in ALL_FEATURES),
]
A_CONTRARIO = {"meaningful_boundaries": meaningful_boundaries} | {
    ", ".join(["meaningful_edgelets", *(f"{k}={v!r}" for k, v in options.items())]): (
        partial(meaningful_edgelets, **options)
    )
    for options in EDGELET_OPTIONS
}


def mosaic(images):
    """Tile 12 megapixels with photographs, which keeps their density of edges."""
    tiles = [image if len(image) == 321 else np.rot90(image) for image in images]
    rows = [
        np.hstack([tiles[(9 * row + column) % len(tiles)] for column in range(9)])
        for row in range(10)
    ]
    return np.vstack(rows)[:3000, :4000].copy()


def report_speed(X):
    cv2.setNumThreads(1)
    colour = [*X[:20], mosaic(X)]
    grey = [cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in colour]
    detect = partial(sedge.load_pretrained().detect, nms=True)
    maps = [detect(image) for image in colour]
    slowest_edgelets = partial(meaningful_edgelets, features=ALL_FEATURES, length=15)
    cases = {
        "meaningful_boundaries": (meaningful_boundaries, colour),
        "meaningful_edgelets": (meaningful_edgelets, colour),
        "meaningful_edgelets, all features, length=15": (slowest_edgelets, colour),
        "line_segments, colour": (line_segments, colour),
        "line_segments, grey": (line_segments, grey),
        "OpenCV's line segment detector": (
            cv2.createLineSegmentDetector().detect,
            grey,
        ),
        "line_segments, from a map": (lambda edges: line_segments(edges=edges), maps),
        "link_edges": (link_edges, maps),
    }
    rows = []
    for name, (function, (*small, large)) in cases.items():
        is_ours = not name.startswith("OpenCV")
        rows.append(
            [
                name,
                f"{1000 * seconds_per_image(function, small):.1f}",
                f"{seconds(function, large, repeats=1):.2f}",
                f"{peak_megabytes(function, large):.0f}" if is_ours else "",
            ]
        )
    print_table(["", "481×321, ms", "12 MP, s", "12 MP, MB"], rows)


def report_accuracy(X, y):
    rows = []
    for name, detect in A_CONTRARIO.items():
        scores = boundary_scores(y, [detect(image).draw() for image in X], nms=False)
        rows.append([name, *(f"{s:.3f}" for s in (scores.ods, scores.ois, scores.ap))])
    print_table(["", "ODS", "OIS", "AP"], rows)


def report_false_alarms(n_images=100, epsilons=(0.1, 1, 10)):
    rng = np.random.default_rng(0)
    noise = rng.normal(128, 30, (n_images, 321, 481)).clip(0, 255).astype(np.uint8)
    rows = []
    segments = {
        "line_segments": line_segments,
        "line_segments, any shape and length": partial(
            line_segments, threshold=0, min_length=2, min_straightness=1, tolerance=2
        ),
    }
    for name, detect in (A_CONTRARIO | segments).items():
        counts = []
        for image in noise:
            significance = detect(image, epsilon=max(epsilons)).significance
            counts.append([np.sum(significance > -np.log10(e)) for e in epsilons])
        rows.append([name, *(f"{mean:.2f}" for mean in np.mean(counts, axis=0))])
    print_table(["Detections in white noise", *(f"ε = {e}" for e in epsilons)], rows)


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--split", default="test", choices=["train", "val", "test"])
    parser.add_argument("--only", choices=["speed", "accuracy", "noise"])
    args = parser.parse_args()
    X, y = sedge.datasets.load_bsds500(args.data, args.split)
    reports = {
        "speed": partial(report_speed, X),
        "accuracy": partial(report_accuracy, X, y),
        "noise": report_false_alarms,
    }
    for name, report in reports.items():
        if args.only in (None, name):
            report()
            print()


if __name__ == "__main__":
    main()
