"""Time Sketch Tokens on small and large images, beside OpenCV's structured forest."""

import copy

import numpy as np
from bench_detectors import working_megabytes
from common import make_parser, opencv_seconds, print_table, seconds_per_image

import sedge


def measure(name, function, images, repeats=3):
    seconds = seconds_per_image(function, images, repeats)
    megabytes = working_megabytes(function, images[0])
    return name, f"{1000 * seconds:.1f} ms", f"{megabytes:.0f} MB"


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--score", action="store_true", help="score BSDS500 test too")
    args = parser.parse_args()
    X, y = sedge.datasets.load_bsds500(args.data, "test")
    model = sedge.load_pretrained("sketch-tokens")
    threaded = copy.copy(model).set_params(n_jobs=2)
    whole = copy.copy(model).set_params(n_trees_eval=model.n_estimators, skip_below=0)
    photos, large = X[:20], [np.tile(X[0], (10, 13, 1))[:3000, :4000]]
    rows = [
        measure("detect", model.detect, photos),
        measure("detect, 2 threads", threaded.detect, photos),
        measure("detect, every tree everywhere", whole.detect, photos),
        measure("token_probabilities", model.token_probabilities, photos[:5]),
        measure("detect, 64 x 64", model.detect, [x[:64, :64] for x in photos]),
        measure("detect, 4000 x 3000", model.detect, large, 1),
        measure("detect, 4000 x 3000, 2 threads", threaded.detect, large, 1),
    ]
    if args.opencv_model:
        seconds = opencv_seconds(args.opencv_model, photos)
        rows.append(("OpenCV's detectEdges", f"{1000 * seconds:.1f} ms", ""))
    print_table(["Call", "Time", "Memory"], rows)
    if args.score:
        maps = [model.detect(image, nms=True) for image in X]
        print(sedge.metrics.boundary_scores(y, maps, nms=False, n_jobs=2))


if __name__ == "__main__":
    main()
