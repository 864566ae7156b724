"""Score every detector on BSDS500 and time it on COCO, beside published figures."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
from common import (
    make_parser,
    opencv_seconds,
    peak_megabytes,
    print_table,
    seconds_per_image,
    timing_photographs,
)

import sedge
from sedge.plot import PrecisionRecallDisplay


class Published(NamedTuple):
    """ODS, OIS, AP and R50 on the test split, and the time on the authors' machine."""

    scores: str
    seconds: float | None = None


class Result(NamedTuple):
    scores: object
    seconds: float
    megabytes: float


# Pb's, Sobel's and Roberts's scores are those of yun-liu/plot-edge-pr-curves.
PUBLISHED = {
    "SE": Published(".73 .75 .77 .90", 1 / 30),
    "SE+SH": Published(".74 .76 .79 .93", 1 / 12.5),
    "SE+MS": Published(".74 .76 .78 .90", 1 / 6),
    "SE+MS+SH": Published(".746 .77 .80 .93", 1 / 2.5),
    "Sketch Tokens": Published(".727 .746 .780", 1),
    "gPb": Published(".71 .74 .65", 240),
    "Pb": Published(".672 .695 .652"),
    "Canny": Published(".60"),
    "Sobel": Published(".539 .575 .498"),
    "Roberts": Published(".483 .513 .413"),
    "Oriented Edge Forests": Published(".749", 2),
    "HED": Published(".782", 12),
}
PUBLISHED_CURVES = "SE", "Pb", "Canny", "HED"


def structured(sharpen, multiscale=False):
    detector = sedge.load_pretrained("se").set_params(sharpen=sharpen)
    return sedge.Multiscale(detector) if multiscale else detector


def list_detectors(data, n_images):
    """Return a function that makes each detector, by name."""

    def second_moment():
        training = sedge.datasets.load_bsds500(data, "train", n_images=n_images)
        return sedge.SecondMomentDetector(random_state=0).fit(*training)

    return {
        "Network, large": partial(sedge.load_pretrained, "net-large"),
        "Network": partial(sedge.load_pretrained, "net"),
        "Network, fast": partial(sedge.load_pretrained, "net-fast"),
        "HED": partial(sedge.load_pretrained, "hed"),
        "Refined": partial(sedge.load_pretrained, "refined"),
        "Refined, fast": partial(sedge.load_pretrained, "refined-fast"),
        "SE+MS+SH": partial(structured, 2, multiscale=True),
        "SE+MS": partial(structured, 0, multiscale=True),
        "SE+SH": partial(structured, 2),
        "SE": partial(structured, 0),
        "Sketch Tokens": partial(sedge.load_pretrained, "sketch-tokens"),
        "gPb": partial(sedge.load_pretrained, "gpb"),
        "Pb": partial(sedge.load_pretrained, "pb"),
        "Second moment": second_moment,
        "Canny": sedge.CannyDetector,
        "Gaussian derivative": partial(sedge.GradientDetector, "gaussian"),
        "Laplacian of Gaussian": partial(sedge.GradientDetector, "laplacian"),
        "Deriche": partial(sedge.GradientDetector, "deriche"),
        "Sobel, 5×5": partial(sedge.GradientDetector, "sobel5"),
        "Sobel": partial(sedge.GradientDetector, "sobel"),
        "Roberts": partial(sedge.GradientDetector, "roberts"),
    }


def working_megabytes(function, image):
    """Return a call's peak memory on a new thread, which has no buffers to reuse."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(peak_megabytes, function, image).result()


def measure(detector, X, y, timed, n_jobs):
    seconds = seconds_per_image(detector.detect, timed)
    megabytes = working_megabytes(detector.detect, timed[0])
    with ThreadPoolExecutor(n_jobs) as threads:
        maps = list(threads.map(partial(detector.detect, nms=True), X))
    scores = sedge.metrics.boundary_scores(y, maps, nms=False, n_jobs=n_jobs)
    return Result(scores, seconds, megabytes)


def format_time(seconds):
    if seconds is None:
        return ""
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def print_results(results, opencv):
    rows = []
    for name, (scores, seconds, megabytes) in results.items():
        published = PUBLISHED.get(name, Published(""))
        figures = scores.ods, scores.ois, scores.ap, scores.r50
        rows.append(
            [
                name,
                *(f"{figure:.3f}".lstrip("0") for figure in figures),
                format_time(seconds),
                f"{seconds / opencv:.3f}" if opencv else "",
                f"{megabytes:.0f} MB",
                " / ".join(published.scores.split()),
                format_time(published.seconds),
            ]
        )
    header = ["Detector", "ODS", "OIS", "AP", "R50", "Time", "Over OpenCV's", "Memory"]
    print_table([*header, "Published ODS / OIS / AP / R50", "Published time"], rows)
    if opencv:
        print(f"\nOpenCV's detectEdges takes {format_time(opencv)}.")


def draw_curves(results, colours, human, published_folder):
    figure, ax = plt.subplots(figsize=(9.5, 6), layout="constrained")
    for name, result in results.items():
        PrecisionRecallDisplay.from_scores(
            result.scores, name=name, ax=ax, human=human, color=colours[name]
        )
    for name in PUBLISHED_CURVES:
        if (path := published_folder / f"{name}_bdry_thr.txt").exists():
            style = {"color": colours.get(name, "grey"), "linestyle": ":"}
            PrecisionRecallDisplay.from_file(
                path, name=f"{name}, published", ax=ax, **style
            )
    ax.get_legend().set(loc="upper left", bbox_to_anchor=(1.1, 1))
    return figure


def draw_accuracy_against_time(results, colours):
    figure, ax = plt.subplots(figsize=(9.5, 6), layout="constrained")
    for name, result in results.items():
        ax.plot(result.seconds, result.scores.ods, "o", color=colours[name], label=name)
    for name, (scores, seconds) in PUBLISHED.items():
        if seconds is None:
            continue
        point, colour = (seconds, float(scores.split()[0])), colours.get(name, "grey")
        ax.plot(*point, "s", color=colour, fillstyle="none")
        if name in results:
            measured = results[name].seconds, results[name].scores.ods
            ax.plot(*zip(measured, point, strict=True), ":", color=colour, lw=0.8)
        else:
            ax.annotate(name, point, (6, 3), textcoords="offset points", size="small")
    label = "Published, with the time\non the authors' machine"
    ax.plot([], "s", color="grey", fillstyle="none", label=label)
    ax.set(xscale="log", xlabel="Seconds per image (sedge: one thread)", ylabel="ODS")
    ax.grid(alpha=0.3)
    figure.legend(loc="outside right upper", fontsize="small")
    return figure


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--split", choices=["val", "test"], default="test")
    parser.add_argument("--n-images", type=int, help="use only the first so many")
    parser.add_argument("--n-timed", type=int, default=20, help="images that are timed")
    parser.add_argument("--n-jobs", type=int, default=2, help="threads for scoring")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="rows of the table")
    parser.add_argument("--plots", type=Path, default=Path(), help="folder to write")
    args = parser.parse_args()
    makers = list_detectors(args.data, args.n_images)
    if not set(args.only or []) <= set(makers):
        parser.error(f"--only takes names among {list(makers)}")

    X, y = sedge.datasets.load_bsds500(args.data, args.split, n_images=args.n_images)
    timed = timing_photographs(args.data, args.n_timed)
    opencv = args.opencv_model and opencv_seconds(args.opencv_model, timed)
    results = {
        name: measure(makers[name](), X, y, timed, args.n_jobs)
        for name in args.only or makers
    }
    print(f"{len(X)} images of BSDS500 {args.split}. Published: all 200 of test.\n")
    print_results(results, opencv)

    palette = plt.colormaps["tab20"].colors + plt.colormaps["tab20b"].colors
    colours = dict(zip(makers, palette, strict=False))
    human = sedge.metrics.human_boundary_scores(y, n_jobs=args.n_jobs)
    figures = {
        "detector-curves.png": draw_curves(
            results, colours, human, args.data / "published-curves"
        ),
        "detector-speed.png": draw_accuracy_against_time(results, colours),
    }
    args.plots.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        figure.savefig(args.plots / name, dpi=90, bbox_inches="tight")


if __name__ == "__main__":
    main()
