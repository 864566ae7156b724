"""Cross-validate SketchFeatures under a linear SVM on 40 classes of TU-Berlin sketches.

Each fold learns its own vocabulary. The defaults were chosen on the drawings that the
third fold tests, so the first two folds test drawings that had no part in the choice.
"""

import resource
import time

import numpy as np
from common import make_parser, print_table, seconds_per_image
from PIL import Image
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from sedge import SketchFeatures
from sedge.curves import link_edges

METHODS = {
    "fisher": {},
    "bag": {"encoding": "bag"},
}
FOLDS = StratifiedKFold(3, shuffle=True, random_state=0)


def load(folder):
    paths = sorted(folder.glob("*/*/*.png"), key=lambda path: path.parts[-2:])
    drawings = [np.asarray(Image.open(path)) for path in paths]
    return drawings, np.array([path.parent.name for path in paths])


def make_model(method):
    features = SketchFeatures(n_jobs=2, random_state=0, **METHODS[method])
    return make_pipeline(features, LinearSVC(random_state=0))


def cross_validate(method, drawings, classes):
    start, cpu_start = time.perf_counter(), time.process_time()
    scores = cross_val_score(make_model(method), drawings, classes, cv=FOLDS)
    return [
        method,
        f"{scores.mean():.1%}",
        ", ".join(f"{score:.1%}" for score in scores),
        f"{time.perf_counter() - start:.0f} s",
        f"{time.process_time() - cpu_start:.0f} s",
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB",
    ]


def enlarge(drawing, side):
    return np.asarray(Image.fromarray(drawing).resize((side, side), Image.BICUBIC))


def on_transparency(drawing):
    return np.dstack([np.zeros_like(drawing)] * 3 + [255 - drawing])


def time_drawings(method, drawings):
    features = SketchFeatures(random_state=0, **METHODS[method]).fit(drawings)
    kinds = {
        "150 × 150": drawings,
        "Curves": [link_edges(1 - image / np.float32(255)) for image in drawings],
        "1111 × 1111": [enlarge(image, 1111) for image in drawings],
        "1111 × 1111, RGBA": [
            on_transparency(enlarge(image, 1111)) for image in drawings[:10]
        ],
        "4000 × 4000": [enlarge(image, 4000) for image in drawings[:3]],
    }
    rows = []
    for kind, items in kinds.items():
        seconds = seconds_per_image(lambda item: features.transform([item]), items)
        rows.append([method, kind, f"{1000 * seconds:.1f} ms"])
    return rows


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--only", choices=["accuracy", "speed"])
    args = parser.parse_args()
    drawings, classes = load(args.data / "tuberlin40")
    if args.only != "speed":
        header = ["", "Accuracy", "By fold", "Time", "CPU time", "Peak of the process"]
        print_table(
            header, [cross_validate(m, drawings, classes) for m in args.methods]
        )
    if args.only != "accuracy":
        rows = [row for m in args.methods for row in time_drawings(m, drawings[::80])]
        print_table(["", "Drawing", "transform"], rows)


if __name__ == "__main__":
    main()
