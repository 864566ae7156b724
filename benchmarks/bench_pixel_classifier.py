"""Compare PixelClassifier with scikit-image's features under a random forest.

Dense labels: fit on some images and score others. Strokes: fit on strokes in one image
and score the rest of it. The strokes are model-labelled: generated from dense labels.
"""

import time

import numpy as np
from common import make_parser, print_table, seconds
from joblib import Memory
from PIL import Image
from scipy import ndimage
from skimage.draw import line
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import jaccard_score

import sedge

NYUD_FRAME = np.s_[45:470, 40:600]  # the frames have a white margin
# The peer is slow, so both sides are scored on every third row and column.
SCORED = np.s_[::3, ::3]
PEER_PIXELS = 60_000
# The first has the trees of scikit-image's example of trainable segmentation.
PEERS = {
    "depth 10": {"max_depth": 10},
    "full depth, balanced": {"min_samples_leaf": 3, "class_weight": "balanced"},
}


def read(path):
    return np.asarray(Image.open(path))


def draw_strokes(labels, random, n_strokes=5, length=40):
    """Draw straight strokes, 3 px wide, inside each class that covers 1% or more."""
    strokes = np.zeros_like(labels)
    for label in np.unique(labels[labels > 0]):
        inside = ndimage.binary_erosion(labels == label)
        if inside.mean() < 0.01:
            continue
        drawn = np.zeros_like(inside)
        for start in random.choice(np.argwhere(inside), n_strokes):
            angle = random.uniform(0, 2 * np.pi)
            end = start + length * np.array([np.sin(angle), np.cos(angle)])
            end = end.astype(int).clip(0, np.subtract(labels.shape, 1))
            drawn[line(*start, *end)] = True
        strokes[ndimage.binary_dilation(drawn) & inside] = label
    return strokes


def with_strokes(pairs):
    random = np.random.default_rng(0)
    return [(image, labels, draw_strokes(labels, random)) for image, labels in pairs]


# Each data set gives training pairs, test pairs, and (image, labels, strokes).
# Classes count from 1, and 0 is unlabelled.


def isbi2012(data):
    def load(index):
        labels = read(data / f"isbi2012/label/{index}.png")
        return read(data / f"isbi2012/image/{index}.png"), np.uint8(1 + (labels == 0))

    stroked = [
        (*load(path.stem), read(path).clip(1) - 1)
        for path in sorted(data.glob("isbi2012/strokes/*.png"))
    ]
    # Neighbouring slices look alike, so the test slices are one block.
    return [*map(load, range(0, 20, 2))], [*map(load, range(22, 30, 2))], stroked


def nuclei(data):
    def load(part, step):
        paths = sorted(data.glob(f"nuclei/{part}/images/*.png"))[::step]
        labels = [read(path.parents[1] / "labels" / path.name) for path in paths]
        return [
            (read(path)[..., :3], np.uint8(1 + (objects > 0)))
            for path, objects in zip(paths, labels, strict=True)
        ]

    test = load("test", 4)
    return load("train", 4), test, with_strokes(test[::2])


def nyud(data):
    def load(part, step):
        pairs = []
        for path in sorted(data.glob(f"nyud/{part}/images/*.jpg"))[::step]:
            depth, labels = (
                read(path.parents[1] / folder / f"{path.stem}.png")
                for folder in ("depth", "labels")
            )
            image = np.dstack([read(path), depth])
            pairs.append((image[NYUD_FRAME].copy(), labels[NYUD_FRAME] + 1))
        return pairs

    test = load("test", 10)
    return load("train", 16), test, with_strokes(test[::2])


def mean_iou(truths, predictions):
    """Pool the labelled pixels of all images, and average over their classes."""
    truth = np.concatenate([labels[SCORED].ravel() for labels in truths])
    predicted = np.concatenate([labels.ravel() for labels in predictions])
    truth, predicted = truth[truth > 0], predicted[truth > 0]
    return jaccard_score(truth, predicted, labels=np.unique(truth), average="macro")


def peer_features(image):
    channel_axis = -1 if image.ndim == 3 else None
    return multiscale_basic_features(
        image, sigma_min=1, sigma_max=16, channel_axis=channel_axis, workers=1
    )


def peer_predict(forest, features):
    return forest.predict(features.reshape(-1, features.shape[-1]))


def peer_classify(forest, image):
    return peer_predict(forest, peer_features(image))


def fit_peers(train, test_images):
    """Return each of the peer's forests, with its classes at the scored pixels."""
    random = np.random.default_rng(0)
    rows, classes = [], []
    for image, labels in train:
        features = peer_features(image)
        chosen = random.permutation(np.argwhere(labels > 0))
        chosen = chosen[: PEER_PIXELS // len(train)]
        rows.append(features[*chosen.T])
        classes.append(labels[*chosen.T])
    tables = [
        (features if test is image else peer_features(test))[SCORED].copy()
        for test in test_images
    ]
    results = {}
    for name, parameters in PEERS.items():
        forest = RandomForestClassifier(50, random_state=0, **parameters)
        forest.fit(np.vstack(rows), np.hstack(classes))
        results[name] = forest, [peer_predict(forest, table) for table in tables]
    return results


def measure(train, test, fit_peers, timed):
    """Return {method: (mean IoU, seconds to fit, seconds to predict one image)}."""
    images, truths = zip(*test, strict=True)
    model = sedge.PixelClassifier(unlabelled=0, depth_channel=None, random_state=0)
    start = time.perf_counter()
    model.fit(*zip(*train, strict=True))
    fitting = time.perf_counter() - start
    score = mean_iou(truths, [labels[SCORED] for labels in model.predict(images)])
    predicting = seconds(model.predict, images[:1]) if timed else np.nan
    results = {"PixelClassifier": (score, fitting, predicting)}
    for name, (forest, predictions) in fit_peers(train, images).items():
        predicting = seconds(peer_classify, forest, images[0]) if timed else np.nan
        results[f"Peer, {name}"] = mean_iou(truths, predictions), np.nan, predicting
    return results


def main():
    data_sets = {function.__name__: function for function in (isbi2012, nuclei, nyud)}
    parser = make_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=data_sets, default=data_sets)
    parser.add_argument("--cache", help="a folder in which to keep the peer's forests")
    args = parser.parse_args()
    cached_peers = Memory(args.cache, verbose=0).cache(fit_peers)
    rows = []
    for name in args.only:
        train, test, stroked = data_sets[name](args.data)
        runs = {"dense": [measure(train, test, cached_peers, timed=True)]}
        runs["strokes"] = [
            measure(
                [(image, strokes)],
                [(image, labels * (strokes == 0))],
                cached_peers,
                timed=index == 0,
            )
            for index, (image, labels, strokes) in enumerate(stroked)
        ]
        for kind, results in runs.items():
            for method, (_, *times) in results[0].items():
                score = np.mean([result[method][0] for result in results])
                cells = ["" if np.isnan(t) else f"{1000 * t:.0f}" for t in times]
                rows.append([name, kind, method, f"{score:.3f}", *cells])
    header = ["Data", "Labels", "Method", "Mean IoU", "Fit (ms)", "Predict (ms)"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
