"""Score and time the networks: on BSDS500, on other data, and refitted."""

import time

import numpy as np
from bench_own_data import NYUD_FRAME, NYUD_MAX_DISTANCE, isbi2012, nuclei
from bench_refined import reliability, summarise, thin_maps
from common import make_parser, opencv_seconds, print_table, seconds_per_image

import sedge
from sedge.datasets import load_bsds500, load_folder
from sedge.metrics import region_scores

SHIPPED = ("net-fast", "net", "net-large", "hed")
OWN_DATA = {"isbi2012": isbi2012, "nuclei": nuclei}


def bsds500_test(args):
    X, y = load_bsds500(args.data / "BSDS500", "test")
    return X[:: args.every], y[:: args.every]


def accuracy(args):
    X, y = bsds500_test(args)
    rows = []
    for name in args.models:
        maps = sedge.load_pretrained(name).predict(X)
        thinned = [sedge.non_max_suppression(each) for each in maps]
        counts, values, shares = reliability(y, thinned)
        error = np.average(np.abs(values - shares), weights=counts)
        scores = summarise(y, thinned)
        ucms = [sedge.segmentation.ultrametric_contour_map(each) for each in maps]
        regions = region_scores(y, ucms)
        rows.append([name, *scores, f"{error:.3f}", f"{regions.covering_ods:.3f}"])
    print_table(["Model", "ODS", "OIS", "AP", "Calibration error", "Covering"], rows)


def sides(args):
    X, y = bsds500_test(args)
    outputs = list(map(sedge.load_pretrained("hed").detect_sides, X))
    maps = {f"Side {k + 1}": [each[..., k] for each in outputs] for k in range(5)}
    maps["Mean of the sides"] = [each[..., :5].mean(axis=2) for each in outputs]
    maps["Fused"] = [each[..., 5] for each in outputs]
    rows = [
        [name, *summarise(y, [sedge.non_max_suppression(each) for each in its_maps])]
        for name, its_maps in maps.items()
    ]
    print_table(["HED's output", "ODS", "OIS", "AP"], rows)


def speed(args):
    X = list(load_bsds500(args.data / "BSDS500", "test", n_images=3)[0])
    unit = opencv_seconds(args.opencv_model, X)
    rows = [["OpenCV", f"{1e3 * unit:.0f}", "1", ""]]
    for name in args.models:
        model = sedge.load_pretrained(name)
        one, two = (
            seconds_per_image(model.set_params(n_jobs=n_jobs).detect, X)
            for n_jobs in (1, 2)
        )
        rows.append([name, f"{1e3 * one:.0f}", f"{one / unit:.2f}", f"{1e3 * two:.0f}"])
    print_table(["Model", "1 thread (ms)", "Over OpenCV's", "2 threads (ms)"], rows)


def transfer(args):
    frames, labels = (
        part[:: args.every]
        for part in load_folder(
            args.data / "nyud/test/images", args.data / "nyud/test/labels"
        )
    )
    nyud = (
        [frame[NYUD_FRAME] for frame in frames],
        [sedge.Regions(item[0].array[NYUD_FRAME]) for item in labels],
    )
    masks = sedge.io.list_files(args.data / "coco/panoptic")[:: args.every]
    coco = (
        [sedge.io.read_image(args.data / f"coco/images/{p.stem}.jpg") for p in masks],
        [sedge.Regions(sedge.io.read_image(path)) for path in masks],
    )
    rows = []
    for name in ("refined", *args.models):
        model = sedge.load_pretrained(name)
        rows.append([name])
        for (X, y), distance in (nyud, NYUD_MAX_DISTANCE), (coco, 0.0075):
            rows[-1].append(summarise(y, thin_maps(model, X), max_distance=distance)[0])
    print_table(["ODS, not refitted", "nyud", "coco"], rows)


def refit(args):
    rows = []
    for name in args.refit_on:
        _, (X, y), (X_test, y_test), _ = list(OWN_DATA[name](args.data))[-1]
        for model in sedge.StructuredEdgeDetector(), sedge.NetworkEdgeDetector():
            start = time.process_time()
            model.set_params(random_state=0).fit(X[:10], y[:10])
            cost = f"{time.process_time() - start:.0f}"
            scores = summarise(y_test, thin_maps(model, X_test), max_distance=0.0075)
            rows.append([name, type(model).__name__, cost, *scores])
    print_table(["Ten images of", "Model", "Fit (CPU s)", "ODS", "OIS", "AP"], rows)


def main():
    parts = (accuracy, sides, speed, transfer, refit)
    by_name = {part.__name__: part for part in parts}
    parser = make_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=by_name, default=by_name)
    parser.add_argument("--models", nargs="+", default=SHIPPED)
    parser.add_argument("--every", type=int, default=1, help="use every nth test image")
    parser.add_argument("--refit-on", nargs="+", choices=OWN_DATA, default=OWN_DATA)
    args = parser.parse_args()
    for name in args.only:
        by_name[name](args)


if __name__ == "__main__":
    main()
