"""Superpixels: Stutz's measures on BSDS500, and the time beside scikit-image's SLIC."""

from functools import partial

import numpy as np
from common import make_parser, peak_megabytes, print_table, seconds, seconds_per_image
from skimage.segmentation import slic

import sedge
from sedge.metrics import superpixel_scores
from sedge.segmentation import superpixels

N_SEGMENTS = 400
N_TIMED = 10


def accuracy(args):
    images, truths = sedge.datasets.load_bsds500(args.data / "BSDS500", args.split)
    rows = []

    def score(name, label_maps):
        s = superpixel_scores(truths, label_maps)
        measures = s.recall, s.undersegmentation_error, s.compactness
        rows.append([name, *(f"{x:.3f}" for x in measures), f"{s.n_superpixels:.0f}"])

    for model in args.models:
        maps = sedge.load_pretrained(model).predict(images)
        for compactness in args.compactness:
            divide = partial(
                superpixels, n_segments=N_SEGMENTS, compactness=compactness
            )
            pairs = zip(images, maps, strict=True)
            labels = [divide(image, edges=edges) for image, edges in pairs]
            score(f"{model}, compactness {compactness:g}", labels)
    if args.slic:
        score("scikit-image's SLIC", [slic(image, N_SEGMENTS) for image in images])
    print_table(["Superpixels", "Recall", "Error", "Compactness", "Number"], rows)


def speed(args):
    images, _ = sedge.datasets.load_bsds500(
        args.data / "BSDS500", "test", n_images=N_TIMED
    )
    mosaic = np.vstack([image for image in images if image.shape == images[0].shape])
    large = np.tile(mosaic, (3, 9, 1))
    cases = {
        "64×64, 40": ([image[:64, :64] for image in images], 40),
        "481×321, 400": (images, N_SEGMENTS),
        "481×321, 5,000": (images[:3], 5000),
        "481×321 of noise, 400": (
            [np.random.default_rng(0).random((321, 481, 3))],
            400,
        ),
        "1920×1080, 2,000": ([large[:1080, :1920]], 2000),
        "4000×3000, 2,000": ([large[:3000, :4000]], 2000),
    }
    rows = []
    for name, (inputs, count) in cases.items():
        ours, peer = (partial(f, n_segments=count) for f in (superpixels, slic))
        if len(inputs) == 1:
            times = [seconds(f, inputs[0], repeats=1) for f in (ours, peer)]
        else:
            times = [seconds_per_image(f, inputs) for f in (ours, peer)]
        cells = [f"{1000 * each:,.1f} ms" for each in times]
        memory = f"{peak_megabytes(ours, inputs[0]):,.0f} MB"
        rows.append([name, *cells, f"{times[1] / times[0]:.1f}×", memory])
    print_table(["Size and number", "sedge", "SLIC", "Speed", "Memory"], rows)


if __name__ == "__main__":
    parts = {"accuracy": accuracy, "speed": speed}
    parser = make_parser(__doc__)
    parser.add_argument("--split", default="test")
    parser.add_argument("--models", nargs="+", default=["se"])
    parser.add_argument("--compactness", nargs="+", type=float, default=[1, 10, 100])
    parser.add_argument("--no-slic", dest="slic", action="store_false")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    for part in arguments.only:
        parts[part](arguments)
