"""Time the structured forests: detection by build and by threads, and fitting."""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
from common import (
    make_parser,
    opencv_detector,
    peak_megabytes,
    print_table,
    seconds,
    timing_photographs,
)
from sklearn.ensemble import RandomForestClassifier

import sedge
from sedge._runtime._dispatch import AVAILABLE, instruction_set, use_instruction_set


def variants():
    plain = sedge.load_pretrained().set_params(sharpen=0)
    return {
        "SE": plain,
        "SE+SH": sedge.load_pretrained(),
        "SE+MS+SH": sedge.Multiscale(sedge.load_pretrained()),
    }


def in_turns(calls, n_rounds):
    """Return each call's median time over rounds, so that drift touches all alike."""
    rounds = [
        [seconds(call, repeats=1) for call in calls.values()] for _ in range(n_rounds)
    ]
    return dict(zip(calls, np.median(rounds, axis=0), strict=True))


def detect_each(detector, images, build=None, n_jobs=1):
    """Make one pass, so that no image finds its own nodes still in cache."""
    detector.set_params(n_jobs=n_jobs)
    with use_instruction_set(build or instruction_set()):
        for image in images:
            detector.detect(image)


def predict(detector, images, n_jobs):
    detector.set_params(n_jobs=n_jobs).predict(images)


def opencv_pass(args, images):
    """Return a call that takes OpenCV through the images, if there is a forest."""
    if not args.opencv_model:
        return {}
    opencv = opencv_detector(args.opencv_model)
    floats = [image / np.float32(255) for image in images]
    return {"opencv": lambda: [opencv.detectEdges(each) for each in floats]}


def beside_opencv(times, key, images):
    ratio = times.get("opencv", np.nan) / times[key]
    return f"{1000 * times[key] / len(images):.3g} ms ({ratio:.1f}×)"


def detection(args):
    images, builds = timing_photographs(args.data, args.n_timed), AVAILABLE[::-1]
    detectors, calls = variants(), opencv_pass(args, images)
    for name, detector in detectors.items():
        for build in builds:
            calls[name, build] = partial(detect_each, detector, images, build)
        calls[name, "two"] = partial(detect_each, detector, images, n_jobs=2)
        calls[name, "batch"] = partial(predict, detector, images, 2)
    times = in_turns(calls, args.rounds)

    small = [image[100:164, 100:164].copy() for image in images]
    calls = {
        name: partial(detect_each, each, small) for name, each in detectors.items()
    }
    small_times = in_turns(calls | opencv_pass(args, small), 5 * args.rounds)

    rows = []
    for name, detector in detectors.items():
        with ThreadPoolExecutor(1) as thread:  # with no working memory to reuse
            detect = detector.set_params(n_jobs=1).detect
            megabytes = thread.submit(peak_megabytes, detect, images[0]).result()
        alone = times[name, instruction_set()]
        rows.append(
            [
                name,
                *(beside_opencv(times, (name, build), images) for build in builds),
                beside_opencv(small_times, name, small),
                *(f"{alone / times[name, way]:.2f}×" for way in ("two", "batch")),
                f"{megabytes:.0f} MB",
            ]
        )
    print(f"The last four columns are for {instruction_set()}.\n")
    gains = ["Two threads, one image", "Two threads, batch"]
    print_table(["", *builds, "64×64", *gains, "Memory"], rows)
    if args.opencv_model:
        large, tiny = (1000 * t["opencv"] / len(images) for t in (times, small_times))
        print(f"\nOpenCV takes {large:.3g} ms, and {tiny:.3g} ms at 64×64.")
    print(f"Loading the model takes {1000 * seconds(sedge.load_pretrained):.0f} ms.\n")


def accuracy(args):
    X, y = sedge.datasets.load_bsds500(args.data, "test")
    rows = [
        [name, f"{detector.set_params(n_jobs=2).score(X, y):.4f}"]
        for name, detector in variants().items()
    ]
    print_table(["", "BSDS500 test ODS"], rows)
    print()


def fit_detector(data, build):
    X, y = sedge.datasets.load_bsds500(data, "train")
    with use_instruction_set(build):
        start = time.perf_counter()
        model = sedge.StructuredEdgeDetector(n_jobs=2, random_state=0).fit(X, y)
        elapsed = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    gigabytes = peak / 1e9 * (1 if sys.platform == "darwin" else 1024)
    ods = model.score(*sedge.datasets.load_bsds500(data, "val"))
    return [build, f"{elapsed:.1f} s", f"{gigabytes:.2f} GB", f"{ods:.3f}"]


def training(args):
    rows = []
    for build in AVAILABLE[:0:-1] or AVAILABLE:
        # A process of its own gives each fit its own peak.
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            rows.append(process.submit(fit_detector, args.data, build).result())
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
    parts = {part.__name__: part for part in (detection, accuracy, training, tables)}
    parser = make_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--n-timed", type=int, default=20, help="images that are timed")
    parser.add_argument("--rounds", type=int, default=5, help="passes over them")
    args = parser.parse_args()
    for name in args.only:
        parts[name](args)
