"""Compare ObjectSegmenter with a pixel forest, on cells in images and in a volume.

The pixel forest is scikit-image's features under a random forest, then a watershed.
Both sides learn from the same labels with fixed settings, and use one thread. Times are
CPU time. The strokes are model-labelled: generated from dense labels.
"""

import resource
import time
from pathlib import Path

import numpy as np
from common import make_parser, print_table
from PIL import Image
from scipy import ndimage
from skimage.feature import multiscale_basic_features
from skimage.segmentation import find_boundaries, watershed
from sklearn.ensemble import RandomForestClassifier

import sedge
from sedge.metrics import object_scores
from sedge.segmentation import ObjectSegmenter

BACKGROUND, INSIDE, BOUNDARY = 1, 2, 3
ISBI_TRAIN, ISBI_TEST = (0, 4, 8, 12, 15), (22, 24, 26, 28, 29)


class PixelForest:
    """Classify pixels as background, inside or boundary, and grow the insides."""

    N_PIXELS, MIN_SEED = 40_000, 20

    def __init__(self, has_background):
        self.has_background = has_background

    def features(self, image):
        is_volume = isinstance(image, sedge.Volume)
        pixels = image.array if is_volume else image
        channel_axis = None if is_volume or pixels.ndim == 2 else -1
        return multiscale_basic_features(
            pixels, sigma_min=1, sigma_max=8, channel_axis=channel_axis, workers=1
        )

    def classes(self, labels):
        if isinstance(labels, sedge.Scribbles):
            return labels.array
        outside = BACKGROUND if self.has_background else BOUNDARY
        classes = np.where(labels.labels > 0, INSIDE, outside)
        classes[find_boundaries(labels.labels, mode="inner")] = BOUNDARY
        return classes

    def fit(self, X, y):
        random, rows, answers = np.random.default_rng(0), [], []
        for image, labels in zip(X, y, strict=True):
            classes = self.classes(labels).ravel()
            chosen = random.permutation(np.flatnonzero(classes))
            chosen = chosen[: self.N_PIXELS // len(X)]
            rows.append(self.features(image).reshape(len(classes), -1)[chosen])
            answers.append(classes[chosen])
        self.forest = RandomForestClassifier(30, max_depth=12, random_state=0)
        self.forest.fit(np.concatenate(rows), np.concatenate(answers))
        return self

    def segment(self, image):
        features = self.features(image)
        shares = self.forest.predict_proba(features.reshape(-1, features.shape[-1]))
        planes = shares.T.reshape(-1, *features.shape[:-1])
        share = dict(zip(self.forest.classes_, planes, strict=True))
        inside = ndimage.gaussian_filter(share[INSIDE], 1)
        seeds, _ = ndimage.label(inside > (0.5 if self.has_background else 0.7))
        seeds[np.bincount(seeds.ravel())[seeds] < self.MIN_SEED] = 0
        mask = share[BACKGROUND] < 0.5 if self.has_background else None
        return watershed(-inside, seeds, mask=mask)


def read(path):
    return np.asarray(Image.open(path))


def nuclei(data, part, n_images=None, seed=0):
    paths = sorted(data.glob(f"nuclei/{part}/images/*.png"))
    if n_images is not None:
        paths = np.random.default_rng(seed).choice(paths, n_images, replace=False)
    y = [sedge.Objects(read(path.parents[1] / "labels" / path.name)) for path in paths]
    return [read(path)[..., :3] for path in paths], y


def isbi(data, slices, folder="label", kind=sedge.Objects):
    X = [read(data / f"isbi2012/image/{index}.png") for index in slices]
    return X, [kind(read(data / f"isbi2012/{folder}/{index}.png")) for index in slices]


def gala(data, part):
    volume = sedge.io.read_volume(data / f"gala/{part}-image.h5")
    return [volume], [sedge.io.read_objects(data / f"gala/{part}-gt.lzf.h5")]


# Each job gives its training sets, its test set, and whether it has a background.
JOBS = {
    "nuclei-10": lambda data: (
        [nuclei(data, "train", 10, seed) for seed in range(5)],
        nuclei(data, "test"),
        True,
    ),
    "nuclei-100": lambda data: ([nuclei(data, "train")], nuclei(data, "test"), True),
    "isbi": lambda data: ([isbi(data, ISBI_TRAIN)], isbi(data, ISBI_TEST), False),
    "strokes": lambda data: (
        [isbi(data, ISBI_TRAIN, "strokes", sedge.Scribbles)],
        isbi(data, ISBI_TEST),
        False,
    ),
    "gala": lambda data: ([gala(data, "train")], gala(data, "test"), False),
}


def cpu_seconds(function, *args):
    start = time.process_time()
    result = function(*args)
    return result, time.process_time() - start


def measure(model, training, test, has_background):
    """Return F1, VI, the seconds of the fit, and the milliseconds for each image."""
    _, fitting = cpu_seconds(model.fit, *training)
    found, seconds = cpu_seconds(lambda: [model.segment(image) for image in test[0]])
    scores = object_scores(test[1], found, ignore_zero=not has_background)
    return scores.f1, scores.vi, fitting, 1000 * seconds / len(found)


def compare(name, args):
    trainings, test, has_background = JOBS[name](args.data)
    runs = []
    for training in trainings:
        detector = None
        if args.network:
            detector = sedge.NetworkEdgeDetector(
                init="net-fast", random_state=args.seed
            )
        model = ObjectSegmenter(detector, random_state=args.seed)
        runs.append(measure(model, training, test, has_background))
        print(name, np.round(runs[-1], 3), flush=True)
        if args.save:
            sedge.save(model, args.save / f"{name}.npz")
    f1, vi, fitting, ms = np.mean(runs, axis=0)
    row = [name, f"{f1:.3f}", f"{vi:.2f}", f"{fitting:.0f}", f"{ms:.0f}"]
    if args.no_peer:
        return row + ["-"] * 4
    # The peer is slow, so it learns from the first draw only.
    peer = PixelForest(has_background)
    f1, vi, _, peer_ms = measure(peer, trainings[0], test, has_background)
    return [*row, f"{f1:.3f}", f"{vi:.2f}", f"{peer_ms:.0f}", f"{peer_ms / ms:.1f}"]


def time_large_volume(data, path):
    """Segment 256 x 512 x 512 voxels: the test volume and its mirror images."""
    small = gala(data, "test")[0][0].array
    margins = [(0, side) for side in np.subtract((256, 512, 512), small.shape)]
    volume = sedge.Volume(np.pad(small, margins, mode="symmetric"))
    model = sedge.load(path).set_params(n_jobs=-1)
    start = time.perf_counter()
    labels, seconds = cpu_seconds(model.segment, volume)
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # on Linux
    print(
        f"{labels.max()} objects in {time.perf_counter() - start:.0f} s on all cores "
        f"({seconds:.0f} s of CPU time), at a peak of {gigabytes:.2f} GB"
    )


if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--network", action="store_true", help="refit net-fast")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--save", type=Path, help="a folder for the models")
    parser.add_argument("--large", type=Path, help="only time this model on a volume")
    args = parser.parse_args()
    if args.large:
        time_large_volume(args.data, args.large)
    else:
        header = ["Job", "F1", "VI", "Fit (s)", "Segment (ms)"]
        header += ["Peer's F1", "VI", "Segment (ms)", "Speed-up"]
        print_table(header, [compare(name, args) for name in args.jobs])
