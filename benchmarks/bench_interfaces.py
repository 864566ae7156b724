"""Time every public function, estimator and command, by size and by kind of image."""

import contextlib
import io
import tempfile
from functools import cached_property
from pathlib import Path

import numpy as np
from common import make_parser, opencv_detector, print_table, seconds
from PIL import Image
from sklearn.model_selection import GridSearchCV

import sedge
from sedge import curves, features, metrics, segmentation
from sedge.cli import main as run_command

SIZES = {
    "64×64": (64, 64),
    "481×321": (321, 481),
    "1080p": (1080, 1920),
    "12 MP": (3000, 4000),
}
BATCH = 4


def mosaic(tiles, shape):
    """Lay pictures side by side, so that a large one has as much detail per pixel."""
    height, width = tiles[0].shape[:2]
    n_rows, n_columns = -(-shape[0] // height), -(-shape[1] // width)
    rows = [
        np.hstack([tiles[(r * n_columns + c) % len(tiles)] for c in range(n_columns)])
        for r in range(n_rows)
    ]
    whole = np.vstack(rows)
    top, left = (whole.shape[0] - shape[0]) // 2, (whole.shape[1] - shape[1]) // 2
    return whole[top : top + shape[0], left : left + shape[1]].copy()


def enlarge(array, shape):
    return np.array(Image.fromarray(array).resize(shape[::-1], Image.NEAREST))


class Inputs:
    """One image and what follows from it, each made when first needed."""

    def __init__(self, image, labels, folder):
        self.image, self.labels, self.folder = image, labels, folder

    @cached_property
    def edges(self):
        return sedge.load_pretrained().detect(self.image)

    @cached_property
    def thin(self):
        return sedge.non_max_suppression(self.edges, check_input=False)

    @cached_property
    def ucm(self):
        return segmentation.ultrametric_contour_map(self.edges)

    @cached_property
    def scribbles(self):
        marks = np.zeros(self.labels.shape, np.uint8)
        marks[5, 5:20], marks[len(marks) // 2, 30:45] = 1, 2
        return marks

    def file(self, name):
        """Write the image, its thinned map or its labels into a folder of its own."""
        array = getattr(self, name)
        suffix = "png" if array.dtype.kind == "u" else "tif"
        path = Path(tempfile.mkdtemp(dir=self.folder), f"a.{suffix}")
        sedge.io.write_image(path, array)
        return path


def command(*words):
    with contextlib.redirect_stdout(io.StringIO()):
        assert run_command([*map(str, words), "--quiet", "--jobs", "1"]) == 0


def list_detectors(X, y):
    names = "se", "sketch-tokens", "pb", "gpb", "refined-fast", "refined"
    return {
        "SE, `sharpen=0`": sedge.load_pretrained().set_params(sharpen=0),
        **{f'`"{name}"`': sedge.load_pretrained(name) for name in names},
        "`Multiscale`": sedge.Multiscale(sedge.load_pretrained()),
        "`CannyDetector`": sedge.CannyDetector(),
        "`GradientDetector`": sedge.GradientDetector(),
        "`SecondMomentDetector`": sedge.SecondMomentDetector(random_state=0).fit(X, y),
    }


def list_calls(detectors, opencv_model):
    """Map each name to a function from `Inputs` to a call and its arguments."""
    calls = {
        name: lambda i, detector=detector: (detector.detect, i.image)
        for name, detector in detectors.items()
    }
    if opencv_model:
        from skimage.util import img_as_float32

        detect = opencv_detector(opencv_model).detectEdges
        calls["OpenCV's `detectEdges`"] = lambda i: (detect, img_as_float32(i.image))
    shipped = sedge.load_pretrained()
    search = GridSearchCV(sedge.Prefit(shipped), {"detector__sharpen": [0, 2]}, cv=2)
    arguments = {
        sedge.non_max_suppression: lambda i: [i.edges],
        sedge.edge_orientation: lambda i: [i.edges],
        features.boundary_cues: lambda i: [i.image],
        features.texton_map: lambda i: [i.image],
        features.spectral_boundaries: lambda i: [i.thin],
        metrics.boundary_scores: lambda i: [[i.labels], [i.thin]],
        metrics.match_boundaries: lambda i: [i.labels, i.thin],
        metrics.region_scores: lambda i: [[i.labels], [i.ucm]],
        segmentation.ultrametric_contour_map: lambda i: [i.edges],
        segmentation.cut: lambda i: [i.ucm, 0.3],
        segmentation.segment_from_scribbles: lambda i: [i.ucm, i.scribbles],
        curves.meaningful_boundaries: lambda i: [i.image],
        curves.meaningful_edgelets: lambda i: [i.image],
        curves.line_segments: lambda i: [i.image],
        curves.link_edges: lambda i: [i.thin],
        sedge.io.read_image: lambda i: [i.file("image")],
        sedge.io.write_edge_map: lambda i: [i.folder / "edges.png", i.edges],
    }
    for function, given in arguments.items():
        calls[f"`{function.__name__}`"] = lambda i, f=function, g=given: (f, *g(i))
    return calls | {
        "`score`": lambda i: (shipped.score, [i.image], [i.labels]),
        "Grid search, 2 × 2 scores": lambda i: (
            search.fit, [i.image] * 2, [i.labels] * 2
        ),
        "`sedge detect`": lambda i: (
            command, "detect", i.file("image"), "-o", i.folder / "edges.png"
        ),
        "`sedge segment`": lambda i: (
            command, "segment", i.file("image"), "-o", i.folder / "regions.png"
        ),
        "`sedge evaluate`": lambda i: (
            command, "evaluate", i.file("thin").parent, i.file("labels").parent
        ),
    }  # fmt: skip


def milliseconds(function, *arguments, per=1):
    elapsed = seconds(function, *arguments, repeats=1)
    if elapsed < 0.3:  # the first call warmed up
        elapsed = seconds(function, *arguments)
    value = 1000 * elapsed / per
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=[*SIZES])
    parser.add_argument(
        "--kinds-at", choices=SIZES, default="481×321", help="size of the other kinds"
    )
    parser.add_argument("--only", default="", help="rows whose name contains this")
    args = parser.parse_args()

    X, y = sedge.datasets.load_bsds500(args.data, "test", n_images=40)
    photos = [image for image in X if image.shape[0] == 321]
    labels = next(truth[0].array for truth in y if truth[0].shape[0] == 321)
    slices = sedge.io.list_files(args.data / "isbi2012" / "image")
    cells = [np.dstack([sedge.io.read_image(path)] * 3) for path in slices]
    shape = SIZES[args.kinds_at]
    images = {name: mosaic(photos, SIZES[name]) for name in args.sizes} | {
        "Float": mosaic(photos, shape) / 255,
        "Flat": np.full((*shape, 3), 128, np.uint8),
        "Noise": np.random.default_rng(0).integers(256, size=(*shape, 3), dtype="u1"),
        "Microscope": mosaic(cells, shape),
    }
    detectors = list_detectors(X[:5], y[:5])
    with tempfile.TemporaryDirectory() as folder:
        inputs = [
            Inputs(image, enlarge(labels, image.shape[:2]), Path(folder))
            for image in images.values()
        ]
        rows = []
        for name, call in list_calls(detectors, args.opencv_model).items():
            if args.only in name:
                rows.append([name, *(milliseconds(*call(each)) for each in inputs), ""])
                if name in detectors:
                    batch = [mosaic(photos[i:], shape) for i in range(BATCH)]
                    rows[-1][-1] = milliseconds(
                        detectors[name].predict, batch, per=BATCH
                    )
    print(
        f"Milliseconds on one thread. The last five columns are at {args.kinds_at}.\n"
    )
    print_table(["", *images, "In a batch"], rows)


if __name__ == "__main__":
    main()
