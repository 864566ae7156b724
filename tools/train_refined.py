"""Make the shipped "refined" and "refined-fast" models from BSDS500 train and val.

python tools/train_refined.py BSDS500_FOLDER

Their first stage is the installed "se", whose arrays they share and do not hold. So
they must be made again whenever it is.
"""

import argparse
import itertools
import tempfile
import time
from pathlib import Path

from sklearn.base import clone

import sedge
from sedge._storage._model_file import save_shipped

SHARED = {
    "detector__n_tree_groups": "auto",
    "detector__enlarged_stride": 2,
    "combiner": "perceptron",
    "degrade": True,
    "cv": 2,
    "random_state": 0,
}
SETTINGS = {
    "refined": {
        "cues": ("contrast", "profile", "colours", "textures", "contours", "regions"),
        "n_iterations": 800,
        "detector__n_trees_eval": 2,
    },
    "refined-fast": {
        "scales": (0.5, 1),
        "cues": ("contrast", "textures", "contours"),
        "piece_size": 7,
        "n_textures": 32,
        "n_iterations": 600,
        "detector__n_trees_eval": 1,
    },
}
# The folds' forests only stand in for "se", and can be much smaller.
FOLD_FOREST = {"n_estimators": 6, "n_patches": 800_000, "min_samples_split": 32}
MODELS = Path(__file__).parents[1] / "sedge" / "models"


def votes_like(example, forest):
    """Give a fitted forest another's parameters of prediction."""
    names = example._immediate_parameters
    return forest.set_params(**{name: getattr(example, name) for name in names})


def fold_fitter(forest, folder, n_jobs):
    """Return a function that fits each fold's forest in turn, unless it is stored."""
    folds = itertools.count()

    def fit(X, y):
        fold = next(folds)
        path = Path(folder, f"forest-{fold}.npz")
        if not path.exists():
            smaller = clone(forest).set_params(**FOLD_FOREST, random_state=fold)
            smaller.set_params(n_jobs=n_jobs)
            sedge.save(smaller.fit(X, y), path)
        return votes_like(forest, sedge.load(path))

    return fit


def train(name, X, y, folder, n_jobs):
    forest = sedge.load(MODELS / "se.npz")
    model = sedge.RefinedEdgeDetector(clone(forest), n_jobs=n_jobs, verbose=True)
    model.set_params(**SHARED, **SETTINGS[name])
    votes_like(model.detector, forest)
    # Val is harder than train, so each of the two folds takes every other image.
    X, y = ([*items[::2], *items[1::2]] for items in (X, y))
    model._fit_around(forest, fold_fitter(forest, folder, n_jobs), X, y)
    return model.set_params(n_jobs=None, verbose=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bsds500", type=Path)
    parser.add_argument("-o", "--output", type=Path, default=MODELS, help="folder")
    parser.add_argument("--only", nargs="+", choices=SETTINGS, default=SETTINGS)
    parser.add_argument("--cache", help="folder that keeps the forests between runs")
    parser.add_argument("--n-jobs", type=int, default=-1)
    args = parser.parse_args()

    X, y = sedge.datasets.load_bsds500(args.bsds500, "trainval")
    args.output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary:
        for name in args.only:
            start = time.perf_counter()
            model = train(name, X, y, args.cache or temporary, args.n_jobs)
            save_shipped(model, args.output / f"{name}.npz", shares_with="se")
            print(f"{name}: {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    main()
