"""Train on microscope and depth data, and compare with the shipped model."""

import time

import numpy as np
from common import make_parser, peak_megabytes, print_table

import sedge
from sedge.datasets import load_folder

NYUD_FRAME = np.s_[45:470, 40:600]  # the frames have a white margin
NYUD_MAX_DISTANCE = 0.011
ISBI_TRAIN_SLICES = 20


def nuclei(data):
    train, test = (
        load_folder(data / f"nuclei/{part}/images", data / f"nuclei/{part}/labels")
        for part in ("train", "test")
    )
    yield "shipped", None, test, {}
    yield "trained", train, test, {}
    yield "trained on 10", (train[0][::10], train[1][::10]), test, {}


def isbi2012(data):
    X, y = load_folder(
        data / "isbi2012/image", data / "isbi2012/label", kind="boundaries"
    )
    # Neighbouring slices look alike, so the test slices are one block.
    slices = np.argsort(
        [int(p.stem) for p in sedge.io.list_files(data / "isbi2012/image")]
    )
    train, test = ((X[i], y[i]) for i in np.split(slices, [ISBI_TRAIN_SLICES]))
    yield "shipped", None, test, {}
    yield "trained", train, test, {}


def nyud(data):
    def load(part):
        folder = data / "nyud" / part
        X, y = load_folder(folder / "images", folder / "labels", bands=folder / "depth")
        return (
            [image[NYUD_FRAME] for image in X],
            [sedge.Regions(item[0].array[NYUD_FRAME]) for item in y],
        )

    def select(part, bands):
        return [image[..., bands] for image in part[0]], part[1]

    train, test = load("train"), load("test")
    colour, depth = np.s_[:3], np.s_[3:]
    yield "shipped", None, select(test, colour), {}
    yield "depth", select(train, depth), select(test, depth), {"depth_channel": 0}
    yield "RGB", select(train, colour), select(test, colour), {}
    yield "RGB-D", train, test, {"depth_channel": 3}


def measure(train, test, parameters, max_distance):
    if train is None:
        model, costs = sedge.load_pretrained(), ["", "", ""]
    else:
        model = sedge.StructuredEdgeDetector(random_state=0, **parameters)
        start, cpu_start = time.perf_counter(), time.process_time()
        peak = peak_megabytes(model.fit, *train)
        times = time.perf_counter() - start, time.process_time() - cpu_start
        costs = [f"{cost:.0f}" for cost in (*times, peak)]
    accumulator = sedge.metrics.BoundaryScoreAccumulator(
        max_distance=max_distance, nms=False
    )
    for image, truth in zip(*test, strict=True):
        accumulator.update(truth, model.detect(image, nms=True))
    scores = accumulator.compute()
    return *costs, *(f"{s:.3f}" for s in (scores.ods, scores.ois, scores.ap))


def main():
    data_sets = {function.__name__: function for function in (nuclei, isbi2012, nyud)}
    parser = make_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=data_sets, default=data_sets)
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    rows = []
    for name in args.only:
        max_distance = NYUD_MAX_DISTANCE if name == "nyud" else 0.0075
        for model, train, test, parameters in data_sets[name](args.data):
            parameters["n_jobs"] = args.jobs
            result = measure(train, test, parameters, max_distance)
            rows.append([name, model, len(train[0]) if train else "", *result])
    costs = ["Fit (s)", "CPU (s)", "Peak (MB)"]
    print_table(["Data", "Model", "Images", *costs, "ODS", "OIS", "AP"], rows)


if __name__ == "__main__":
    main()
