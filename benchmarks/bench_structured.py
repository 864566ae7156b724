"""Time the structured forests: detection by build and by threads, and fitting."""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
from common import make_parser, opencv_detector, peak_megabytes, print_table, seconds
from sklearn.ensemble import RandomForestClassifier

import sedge
from sedge._runtime._dispatch import AVAILABLE, use_instruction_set


def variants():
    plain = sedge.load_pretrained().set_params(sharpen=0)
    return {
        "SE": plain,
        "SE+SH": sedge.load_pretrained(),
        "SE+MS+SH": sedge.Multiscale(sedge.load_pretrained()),
    }


def in_turns(calls):
    """Return each call's median time over rounds, so that drift touches all alike."""
    rounds = [[seconds(call, repeats=1) for call in calls.values()] for _ in range(7)]
    return dict(zip(calls, np.median(rounds, axis=0), strict=True))


def detect_each(detector, images, instruction_set=AVAILABLE[-1], n_jobs=1):
    """Make one pass, so that no image finds its own nodes still in cache."""
    detector.set_params(n_jobs=n_jobs)
    with use_instruction_set(instruction_set):
        for image in images:
            detector.detect(image)


def predict(detector, images, n_jobs):
    detector.set_params(n_jobs=n_jobs).predict(images)


def detection(args):
    X, y = sedge.datasets.load_bsds500(args.data, "test")
    images, builds = X[::10], AVAILABLE[::-1]
    floats = [image / np.float32(255) for image in images]
    opencv = args.opencv_model and opencv_detector(args.opencv_model)
    rows = []
    for name, detector in variants().items():
        calls = {b: partial(detect_each, detector, images, b) for b in builds}
        calls["two"] = partial(detect_each, detector, images, n_jobs=2)
        calls |= {n: partial(predict, detector, X[:40], n) for n in (1, 2)}
        if opencv:
            calls["opencv"] = lambda: [opencv.detectEdges(each) for each in floats]
        times = in_turns(calls)
        peer, unit = times.get("opencv", np.nan), 1000 / len(images)
        with ThreadPoolExecutor(1) as thread:  # with no working memory to reuse
            detect = detector.set_params(n_jobs=1).detect
            megabytes = thread.submit(peak_megabytes, detect, X[0]).result()
        rows.append(
            [
                name,
                f"{detector.set_params(n_jobs=2).score(X, y):.4f}",
                f"{unit * peer:.1f} ms",
                *(f"{unit * times[b]:.1f} ms ({peer / times[b]:.1f}×)" for b in builds),
                f"{times[builds[0]] / times['two']:.2f}",
                f"{times[1] / times[2]:.2f}",
                f"{megabytes:.0f} MB",
            ]
        )
    gains = ["Two threads, one image", "Two threads, batch"]
    print_table(["", "Test ODS", "OpenCV", *builds, *gains, "Memory"], rows)
    print(
        f"\nLoading the model takes {1000 * seconds(sedge.load_pretrained):.0f} ms.\n"
    )


def fit_detector(data, instruction_set):
    X, y = sedge.datasets.load_bsds500(data, "train")
    with use_instruction_set(instruction_set):
        start = time.perf_counter()
        model = sedge.StructuredEdgeDetector(n_jobs=2, random_state=0).fit(X, y)
        elapsed = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    gigabytes = peak / 1e9 * (1 if sys.platform == "darwin" else 1024)
    ods = model.score(*sedge.datasets.load_bsds500(data, "val"))
    return [instruction_set, f"{elapsed:.1f} s", f"{gigabytes:.2f} GB", f"{ods:.3f}"]


def training(args):
    rows = []
    for instruction_set in AVAILABLE[:0:-1] or AVAILABLE:
        # A process of its own gives each fit its own peak.
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            rows.append(
                process.submit(fit_detector, args.data, instruction_set).result()
            )
    print_table(
        ["8 trees, two threads", "Time", "Peak of the process", "Val ODS"], rows
    )
    print()


def mask_task(data, split, per_image):
    """Predict which pixels share the centre's region, from their colour distances."""
    random = np.random.default_rng(0)
    table, masks = [], []
    for image, (truth, *_) in zip(
        *sedge.datasets.load_bsds500(data, split), strict=True
    ):
        points = np.argwhere(truth.boundaries()[12:-12, 12:-12]) + 12
        points = random.choice(points, per_image) + random.integers(
            -4, 5, (per_image, 2)
        )
        for row, column in points:
            at = np.s_[row - 8 : row + 8, column - 8 : column + 8]
            colours = image[at] - image[at][7:9, 7:9].mean(axis=(0, 1))
            table.append(np.linalg.norm(colours, axis=2).ravel())
            masks.append(truth.array[at].ravel() == truth.array[row, column])
    return np.array(table), np.array(masks)


def tables(args):
    training_set = mask_task(args.data, "train", 25)
    table, masks = mask_task(args.data, "val", 20)
    rows = []
    for forest in (sedge.StructuredForest, RandomForestClassifier):
        model = forest(n_estimators=32, random_state=0)
        fitting = seconds(model.fit, *training_set, repeats=1)
        predicting = seconds(model.predict, table)
        right = np.mean(model.predict(table) == masks)
        times = f"{fitting:.2f} s", f"{1000 * predicting:.0f} ms"
        rows.append([forest.__name__, *times, f"{right:.3f}"])
    print_table(["32 trees, one thread", "Fit", "Predict", "Pixels right"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (detection, training, tables)}
    parser = make_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    args = parser.parse_args()
    for name in args.only:
        parts[name](args)
