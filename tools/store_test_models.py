"""Store a tiny model of every estimator, for a new format version.

Run it with the networks extra on the oldest supported libraries, whose pickles open on
all later ones:

    python tools/store_test_models.py tests/persistence
"""

import argparse
import pickle
from pathlib import Path
from runpy import run_path

import numpy as np
from scipy import ndimage
from skimage import data
from sklearn.frozen import FrozenEstimator

import sedge
from sedge._storage._state import FORMAT_VERSION
from sedge.segmentation import ObjectSegmenter, Segmenter


def head_of(name):
    """Return a shipped network without its change to the trunk, which is most of it."""
    network = sedge.load(Path(sedge.__file__).parent / "models" / f"{name}.npz")
    for arrays in network.weight_steps_, network.weight_scales_:
        for key in [key for key in arrays if key.startswith("mobilenet.")]:
            del arrays[key]
    return network


def fit_models():
    image = data.astronaut()[30:190:2, 140:320:2]
    labels = np.zeros(image.shape[:2], np.uint8)
    labels[np.hypot(*(np.indices(labels.shape) - 42)) < 24] = 1
    X = [sedge.Raster(each, nodata=0) for each in (image, image[:, ::-1])]
    y = [labels, labels[:, ::-1]]
    table, grey = image[:, :4, 0], image[:, 5, 0]

    def forest():
        return sedge.StructuredEdgeDetector(2, n_patches=600, random_state=0)

    seeded = {"random_state": 0}
    pb = {"radii": (4,), "n_textons": 4, "n_samples": 2000, **seeded}
    on_images = [
        forest(),
        sedge.SketchTokensDetector(2, n_tokens=4, n_patches=600, **seeded),
        sedge.PbDetector(distance="l1", **pb),
        sedge.GlobalPbDetector(n_eigenvectors=4, n_anchors=100, **pb),
        sedge.SecondMomentDetector(n_samples=2000, **seeded),
        sedge.CannyDetector(),
        sedge.GradientDetector("deriche"),
        sedge.Multiscale(FrozenEstimator(forest().fit(X, y)), (0.5, 1)),
        sedge.Prefit(forest().fit(X, y)),
        sedge.Resized(forest(), 64),
        sedge.RefinedEdgeDetector(
            forest(), scales=(1,), n_iterations=2, cv=2, n_samples=600, **seeded
        ),
        sedge.NonMaxSuppression(),
        sedge.PixelClassifier(2, n_patches=600, unlabelled=None, **seeded),
        Segmenter(forest()),
    ]
    # Blobs on noise, many enough for the forests of contacts and of objects.
    random = np.random.default_rng(0)
    blobs = ndimage.gaussian_filter(random.normal(size=(48, 48)), 2) > 0.08
    speckled = np.uint8(60 + 60 * blobs + random.integers(0, 120, blobs.shape))
    objects = ObjectSegmenter(n_patches=600, **seeded)
    sketches = sedge.SketchFeatures(n_words=2, n_components=2, **seeded)
    return [
        *(model.fit(X, y) for model in on_images),
        objects.fit([np.dstack([speckled] * 3)], [sedge.Objects(blobs)]),
        sketches.fit([labels, labels.T]),
        head_of("net"),
        head_of("hed"),
        sedge.StructuredForest(2, **seeded).fit(table, image[:, 4:8, 0] / 255),
        sedge.StructuredForestClassifier(2, **seeded).fit(table, grey > 100),
        sedge.StructuredForestRegressor(2, **seeded).fit(table, grey / 255),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tests", type=Path)
    tests = parser.parse_args().tests
    apply = run_path(str(tests / "test_stored_models.py"))["apply"]
    models = fit_models()
    folder = tests / f"format-{FORMAT_VERSION}"
    folder.mkdir()  # The models of a version are never made again.

    outputs = {"image": data.chelsea()[80:160:2, 140:236:2]}
    for model in models:
        name = type(model).__name__
        sedge.save(model, folder / f"{name}.npz")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model, protocol=4))
        outputs[name] = apply(model, outputs["image"])
    np.savez_compressed(folder / "outputs.npz", **outputs)
