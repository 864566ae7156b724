"""Time every public function, estimator and command by size, beside its peer."""

import re
import tempfile
from functools import cache
from pathlib import Path

import joblib
import numpy as np
from bench_objects import isbi
from common import make_parser, print_table, seconds
from interface_inputs import Inputs, fit_models, mosaic
from interface_rows import list_detectors, list_rows

import sedge

SIZES = {
    "64×64": (64, 64),
    "481×321": (321, 481),
    "1080p": (1080, 1920),
    "12 MP": (3000, 4000),
}
BATCH = 4


def timed(function, *arguments):
    elapsed = seconds(function, *arguments, repeats=1)
    if elapsed < 0.2:  # the first call warmed up
        repeats = 1 if elapsed > 0.05 else 3 if elapsed > 0.005 else 9
        elapsed = seconds(function, *arguments, repeats=repeats)
    return elapsed


def figure(value):
    if np.isnan(value):
        return ""
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def by_size(rows, inputs, patience):
    @cache  # since rows share peers
    def measure(job):
        """Time each size, until the next would take too long."""
        times = []
        function, *arguments = job(inputs[0])
        function(*arguments)  # pays for any imports
        for each, before in zip(inputs, [None, *inputs], strict=False):
            # The smallest size is mostly overhead, and so predicts nothing.
            growth = each.labels.size / before.labels.size if len(times) > 1 else 0
            is_bearable = not growth or growth * times[-1] < patience
            times.append(timed(*job(each)) if is_bearable else np.nan)
        return np.array(times)

    for row in rows:
        times = measure(row.job)
        ratios = measure(row.peer) / times if row.peer else []
        gains = ", ".join(figure(ratio) or "–" for ratio in ratios)
        yield [row.name, *map(figure, 1000 * times), row.peer_name, gains]


def by_content(detectors, photos, cells):
    shape = SIZES["481×321"]
    images = [
        mosaic(photos, shape) / 255,
        np.full((*shape, 3), 128, np.uint8),
        np.random.default_rng(0).integers(256, size=(*shape, 3), dtype="u1"),
        np.dstack([mosaic(cells, shape)] * 3),
    ]
    batch = [mosaic(photos[index:], shape) for index in range(BATCH)]
    for name, detector in detectors.items():
        detector.detect(images[0])  # pays for any imports
        times = [timed(detector.detect, image) for image in images]
        times.append(timed(detector.predict, batch) / BATCH)
        yield [name, *(figure(1000 * each) for each in times)]


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--sizes", nargs="*", choices=SIZES, default=[*SIZES][:3])
    parser.add_argument("--contents", action="store_true", help="time kinds of image")
    parser.add_argument("--only", default="", help="a pattern in the names of rows")
    parser.add_argument("--patience", type=float, default=5, help="seconds for a call")
    parser.add_argument("--cache", type=Path, help="a folder for the fitted models")
    args = parser.parse_args()
    if not args.opencv_model:
        parser.error("The peers need --opencv-model.")

    X, y = sedge.datasets.load_bsds500(args.data, "test", n_images=40)
    photos = [image for image in X if image.shape[0] == 321]
    labels = next(truth[0].array for truth in y if truth[0].shape[0] == 321)
    cells, truths = isbi(args.data, range(10, 22))
    insides = [truth.labels > 0 for truth in truths]
    detectors = list_detectors(X[:2], y[:2])
    print("Milliseconds on one thread.\n")
    if args.sizes:
        models = joblib.Memory(args.cache, verbose=0).cache(fit_models)(args.data)
        rows = list_rows(detectors, models, args.opencv_model)
        rows = [row for row in rows if re.search(args.only, row.name)]
        with tempfile.TemporaryDirectory() as folder:
            inputs = [
                Inputs(
                    mosaic(photos, at),
                    labels,
                    mosaic(cells, at),
                    mosaic(insides, at),
                    folder,
                )
                for at in map(SIZES.get, args.sizes)
            ]
            header = ["", *args.sizes, "Peer", "Times as fast"]
            print_table(header, by_size(rows, inputs, args.patience))
    if args.contents:
        chosen = {n: d for n, d in detectors.items() if re.search(args.only, n)}
        header = ["481×321", "Float", "Flat", "Noise", "Microscope", "In a batch"]
        print_table(header, by_content(chosen, photos, cells))


if __name__ == "__main__":
    main()
