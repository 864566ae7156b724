"""Score and time the refined detectors, and show what each group of cues adds."""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from bench_own_data import nuclei
from common import (
    make_parser,
    opencv_seconds,
    peak_megabytes,
    print_table,
    seconds_per_image,
    timing_photographs,
)

import sedge
from sedge.datasets import load_bsds500
from sedge.metrics import boundary_scores, match_boundaries, region_scores

SHIPPED = ("refined", "refined-fast")
GROUPS = ("contrast", "profile", "colours", "textures", "views", "contours", "regions")


def thin_maps(model, X):
    return [model.detect(image, nms=True) for image in X]


def summarise(y, maps, **settings):
    scores = boundary_scores(y, maps, nms=False, **settings)
    return [f"{score:.4f}" for score in (scores.ods, scores.ois, scores.ap)]


def reliability(y, maps):
    """Return per tenth of the range its pixels, their mean value and matched share."""
    values, shares = [], []
    for truth, edges in zip(y, maps, strict=True):
        matches = match_boundaries(truth, edges, thin=False)
        values.append(edges[matches.detected])
        shares.append(matches.matched[matches.detected])
    values, shares = np.concatenate(values), np.concatenate(shares)
    bins = np.minimum(10 * values, 9).astype(int)
    counts = np.bincount(bins)
    return (
        counts,
        np.bincount(bins, values) / counts,
        np.bincount(bins, shares) / counts,
    )


def plot_reliability(curves, path):
    import matplotlib.pyplot as plt

    figure, axis = plt.subplots(figsize=(4.2, 4), layout="constrained")
    axis.plot([0, 1], [0, 1], ":", color="grey")
    for name, (_, values, shares) in curves.items():
        axis.plot(values, shares, "o-", markersize=4, label=name)
    axis.set(xlabel="Value of a thinned pixel", ylabel="Share of annotators matched")
    axis.set(xlim=(0, 1), ylim=(0, 1), aspect="equal")
    axis.legend()
    figure.savefig(path, dpi=110)


def accuracy(args):
    X, y = load_bsds500(args.data / "BSDS500", "test")
    models = {name: sedge.load_pretrained(name) for name in SHIPPED}
    rows, curves = [], {}
    for name, model in models.items():
        maps = thin_maps(model, X)
        counts, values, shares = curves[name] = reliability(y, maps)
        error = np.average(np.abs(values - shares), weights=counts)
        ucms = [sedge.segmentation.ultrametric_contour_map(model.detect(x)) for x in X]
        covering = region_scores(y, ucms).covering_ods
        rows.append([name, *summarise(y, maps), f"{error:.3f}", f"{covering:.3f}"])
    print_table(["Model", "ODS", "OIS", "AP", "Calibration error", "Covering"], rows)
    if args.figure:
        plot_reliability(curves, args.figure)


def speed(args):
    X = timing_photographs(args.data, 16)
    unit = opencv_seconds(args.opencv_model, X, 1) if args.opencv_model else np.nan
    rows = [["OpenCV", f"{1e3 * unit:.1f}", "", "", ""]]
    for name in SHIPPED:
        model = sedge.load_pretrained(name)
        two, one = (
            seconds_per_image(model.set_params(n_jobs=n_jobs).detect, X, 1)
            for n_jobs in (2, 1)
        )
        rows.append([name, f"{1e3 * one:.1f}", f"{unit / one:.2f}", f"{1e3 * two:.1f}"])
        rows[-1].append(f"{peak_megabytes(model.detect, X[0]):.0f}")
    header = ["Model", "1 thread (ms)", "Speed over OpenCV's", "2 threads (ms)", "MB"]
    print_table(header, rows)


def refit(args):
    train, (X, y) = next(
        each[1:3] for each in nuclei(args.data) if each[0] == "trained"
    )
    forest = sedge.StructuredEdgeDetector(n_patches=200_000, random_state=0)
    start = time.process_time()
    model = sedge.RefinedEdgeDetector(forest, random_state=0).fit(*train)
    print(f"Fitted in {time.process_time() - start:.0f} s of CPU time")
    models = {
        "forest": model.detector_,
        "forest, multiscale": sedge.Multiscale(model.detector_),
        "refined": model,
    }
    rows = [[name, *summarise(y, thin_maps(each, X))] for name, each in models.items()]
    print_table(["nuclei, refitted", "ODS", "OIS", "AP"], rows)


def ablation(args):
    train = load_bsds500(args.data / "BSDS500", "train")
    X, y = load_bsds500(args.data / "BSDS500", "val")
    forest = sedge.StructuredEdgeDetector(
        min_samples_split=64,
        n_trees_eval=3,
        n_tree_groups=2,
        augment=False,
        scale=1,
        random_state=0,
    )
    rows = []
    with tempfile.TemporaryDirectory() as cache:
        refined = partial(
            sedge.RefinedEdgeDetector,
            forest,
            piece_size=1,
            n_iterations=100,
            n_samples=140_000,
            memory=cache,
            random_state=0,
        )
        for n_groups, name in enumerate(["strengths", *GROUPS]):
            model = refined(cues=GROUPS[:n_groups]).fit(*train)
            if not rows:
                first_stage = sedge.Multiscale(model.detector_)
                rows.append(["none", 0, *summarise(y, thin_maps(first_stage, X))])
            n_cues = len(model.combiners_[-1]["cues"])
            rows.append([name, n_cues, *summarise(y, thin_maps(model, X))])
    print_table(["Cues, added in turn", "Count", "ODS", "OIS", "AP"], rows)


def main():
    parts = {f.__name__: f for f in (accuracy, speed, refit, ablation)}
    parser = make_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--figure", type=Path, help="where to draw the reliability")
    args = parser.parse_args()
    for name in args.only:
        parts[name](args)


if __name__ == "__main__":
    main()
