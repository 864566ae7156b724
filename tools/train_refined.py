"""Make the shipped "refined" and "refined-fast" models from BSDS500 train and val.

python tools/train_refined.py BSDS500_FOLDER

Their first stage has the settings and the seed of "se", so it is the same forest.
"""

import argparse
import tempfile
import time
from pathlib import Path

from sklearn.base import clone

import sedge

SETTINGS = {
    "refined": {"n_iterations": 200},
    "refined-fast": {
        "scales": (1,),
        "cues": ("contrast", "profile", "textures"),
        "n_passes": 1,
        "n_iterations": 40,
    },
}
MODELS = Path(__file__).parents[1] / "sedge" / "models"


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
            model = sedge.RefinedEdgeDetector(
                clone(sedge.load_pretrained("se")),
                **SETTINGS[name],
                memory=args.cache or temporary,
                n_jobs=args.n_jobs,
                random_state=0,
                verbose=True,
            ).fit(X, y)
            model.set_params(memory=None, n_jobs=None, verbose=False)
            model.set_params(detector__level_exposure=True)
            sedge.save(model, args.output / f"{name}.npz")
            print(f"{name}: {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    main()
