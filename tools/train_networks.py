"""Make the shipped networks from BSDS500 train and val.

python tools/train_networks.py BSDS500_FOLDER net-fast --work FOLDER

Each is fitted in two stages. The first starts from the bare trunk and sees only train,
so its score on val, which is printed, is the one to choose settings by. The second goes
on with train and val. A run that is stopped resumes after the last finished stage.

Only "net-fast" is shipped. The first stage of "net-large" scores ODS .817 on val, and
that of "hed" .735, which is far below the paper's. Their second stages are untried.
"""

import argparse
import time
from pathlib import Path

from sklearn.base import clone

import sedge
from sedge import HEDDetector, NetworkEdgeDetector

# The detector of the first stage, and what the second changes.
RECIPES = {
    "net-fast": (
        NetworkEdgeDetector("mobilenetv3", n_steps=700, max_rotation=10),
        {"n_steps": 1000, "learning_rate": 0.003},
    ),
    "net-large": (
        NetworkEdgeDetector("dinov2-base", n_steps=600),
        {"n_steps": 1500, "learning_rate": 0.003},
    ),
    "hed": (
        HEDDetector("mobilenetv3", n_steps=700, max_rotation=10),
        {"n_steps": 800},
    ),
}
MODELS = Path(__file__).parents[1] / "sedge" / "models"


def fit_stage(detector, folder, split):
    start = time.process_time()
    detector.fit(*sedge.datasets.load_bsds500(folder, split))
    print(f"Fitted on {split} in {(time.process_time() - start) / 60:.1f} CPU minutes")
    return detector


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bsds500", type=Path)
    parser.add_argument("name", choices=RECIPES)
    parser.add_argument(
        "--work", type=Path, required=True, help="keeps the first stage"
    )
    parser.add_argument("-o", "--output", type=Path, default=MODELS, help="folder")
    parser.add_argument("--first-stage", action="store_true", help="stop after it")
    parser.add_argument("--no-score", action="store_true", help="do not score val")
    parser.add_argument("--n-jobs", type=int, default=1)
    args = parser.parse_args()

    recipe, second_stage = RECIPES[args.name]
    detector = clone(recipe).set_params(
        init=None, n_jobs=args.n_jobs, random_state=0, verbose=True
    )
    if "memory" in detector.get_params():
        detector.set_params(memory=str(args.work / "features"))
    first = args.work / f"{args.name}-train.npz"
    if not first.exists():
        args.work.mkdir(parents=True, exist_ok=True)
        sedge.save(fit_stage(detector, args.bsds500, "train"), first)
        if not args.no_score:
            score = detector.score(*sedge.datasets.load_bsds500(args.bsds500, "val"))
            print(f"ODS on val: {score:.4f}")
    if args.first_stage:
        return

    detector.set_params(init=str(first), random_state=1, **second_stage)
    fit_stage(detector, args.bsds500, "trainval")
    # A clone of the shipped model then refits it, with the defaults for users' data.
    detector.set_params(**type(detector)(init=args.name).get_params())
    args.output.mkdir(parents=True, exist_ok=True)
    sedge.save(detector, args.output / f"{args.name}.npz")


if __name__ == "__main__":
    main()
