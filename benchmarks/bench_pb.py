"""Accuracy, time and memory of Pb, gPb, their parts and the baselines."""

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
from skimage import color, feature, filters, morphology, transform

import sedge
from sedge import features
from sedge.detectors._baselines import OPERATORS


def load(args, split, n_images=None):
    return sedge.datasets.load_bsds500(args.data, split, n_images=n_images)


def make_detectors(X, y):
    return {
        "gpb": sedge.load_pretrained("gpb"),
        "mPb": sedge.PbDetector(radii=(4, 10, 24), random_state=0).fit(X, y),
        "pb": sedge.load_pretrained("pb"),
        "Canny": sedge.CannyDetector(),
        "second moment": sedge.SecondMomentDetector(random_state=0).fit(X, y),
        **{operator: sedge.GradientDetector(operator) for operator in OPERATORS},
    }


def milliseconds(function, images):
    return f"{1e3 * seconds_per_image(function, images):.1f}"


def accuracy(args):
    X, y = load(args, "test")
    rows = []
    for name, detector in make_detectors(*load(args, "train")).items():
        maps = [detector.detect(image, nms=True) for image in X]
        scores = sedge.metrics.boundary_scores(y, maps, nms=False)
        rows.append([name, *(f"{s:.3f}" for s in (scores.ods, scores.ois, scores.ap))])
    print_table(["Detector", "ODS", "OIS", "AP"], rows)


def choices(args):
    """Vary one of Pb's choices at a time, fitting on train and scoring on val."""
    (X, y), (X_val, y_val) = load(args, "train", 40), load(args, "val", 50)
    variants = [
        {},
        *({"distance": distance} for distance in ("l1", "l2", "emd")),
        *({"kernel_width": width} for width in (0, 2, 4)),
        {"cues": ("brightness", "colour", "texture", "energy")},
        {"cues": ("brightness",)},
        {"cues": ("energy",)},
    ]
    rows = []
    for options in variants:
        detector = sedge.PbDetector(n_samples=100_000, random_state=0, **options)
        maps = detector.fit(X, y).predict(X_val)
        scores = sedge.metrics.boundary_scores(y_val, maps, nms=True)
        rows.append([options, *(f"{s:.3f}" for s in (scores.ods, scores.ap))])
    print_table(["Choice", "ODS", "AP"], rows)


def baselines(args):
    """Time the baselines that have a twin in OpenCV or scikit-image, on grey bytes."""
    import cv2

    cv2.setNumThreads(1)
    X = [cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in load(args, "val", 4)[0]]

    def opencv_deriche(grey):
        halves = cv2.ximgproc.GradientDericheX, cv2.ximgproc.GradientDericheY
        return cv2.magnitude(*(slope(grey, 1, 0.001) for slope in halves))

    def opencv_sobel(grey):
        orders = (0, 1), (1, 0)
        return cv2.magnitude(
            *(cv2.Sobel(grey, cv2.CV_32F, *o, ksize=5) for o in orders)
        )

    canny = sedge.CannyDetector(low_threshold=0.1, high_threshold=0.25)
    functions = {
        "deriche": sedge.GradientDetector("deriche").detect,
        "deriche, sigma=50": sedge.GradientDetector("deriche", sigma=50).detect,
        "OpenCV's Deriche": opencv_deriche,
        "sobel5": sedge.GradientDetector("sobel5").detect,
        "OpenCV's Sobel": opencv_sobel,
        "binary Canny": canny.detect,
        "scikit-image's Canny": partial(feature.canny, sigma=2),
        "OpenCV's blur and Canny": lambda grey: cv2.Canny(
            cv2.GaussianBlur(grey, None, 2), 40, 100, L2gradient=True
        ),
    }
    print_table(["", "ms"], [[n, milliseconds(f, X)] for n, f in functions.items()])


def speed(args):
    X, y = load(args, "val", 4)
    rows = []
    for name, detector in make_detectors(X, y).items():
        two, one = (
            milliseconds(detector.set_params(n_jobs=n).detect, X) for n in (2, 1)
        )
        rows.append([name, one, two, f"{peak_megabytes(detector.detect, X[0]):.0f}"])
    canny = milliseconds(lambda image: feature.canny(color.rgb2gray(image), 2), X)
    rows.append(["scikit-image's Canny, one threshold", canny, "", ""])
    if args.opencv_model:
        forest = 1e3 * opencv_seconds(args.opencv_model, X)
        rows.append(["OpenCV's structured forest", f"{forest:.1f}", "", ""])
    print_table(["Detector", "ms", "ms, 2 threads", "MB"], rows)


def parts(args):
    (image,), _ = load(args, "val", 1)
    labels = features.texton_map(image)
    rng = np.random.default_rng(0)
    points = rng.integers(labels.shape, size=(20_000, 2))
    angles = rng.uniform(0, np.pi, len(points))
    rows = []
    for radius in 5, 10, 20, 40:
        half_disc = morphology.disk(radius)
        half_disc[radius:] = 0
        dense = partial(features.half_disc_gradient, radius=radius)
        sparse = partial(
            features.half_disc_gradient_at,
            points=points,
            orientations=angles,
            radii=[radius],
        )
        peer = partial(filters.rank.windowed_histogram, footprint=half_disc)
        rows.append(
            [radius, *(milliseconds(f, [labels]) for f in (dense, sparse, peer))]
        )
    header = [
        "Radius",
        "8 orientations, ms",
        "20,000 points, ms",
        "one half in scikit-image",
    ]
    print_table(header, rows)
    contours = sedge.load_pretrained("pb").detect(image, nms=True)
    print("texton_map:", milliseconds(features.texton_map, [image]), "ms")
    print(
        "spectral_boundaries:",
        milliseconds(features.spectral_boundaries, [contours]),
        "ms",
    )


def large(args):
    (image,), _ = load(args, "val", 1)
    rows = []
    for side in 1000, 2000:
        enlarged = transform.resize(image, (side, side), preserve_range=True)
        for name in "pb", "gpb":
            at_full_size = sedge.Resized(sedge.load_pretrained(name), None)
            detect = partial(at_full_size.detect, enlarged.astype(np.uint8))
            memory = peak_megabytes(detect)
            rows.append(
                [name, side, f"{seconds(detect, repeats=1):.2f}", f"{memory:.0f}"]
            )
    print_table(["Detector", "Side", "s", "MB"], rows)


if __name__ == "__main__":
    sections = {
        section.__name__: section
        for section in (accuracy, choices, baselines, speed, parts, large)
    }
    parser = make_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=sections, default=list(sections))
    arguments = parser.parse_args()
    for section in arguments.only:
        sections[section](arguments)
