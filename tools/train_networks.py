"""Make the shipped networks from BSDS500 train and val.

python tools/train_networks.py BSDS500_FOLDER net-fast

With --validate, a network is fitted on train alone and scored on val, which is how to
choose settings. "net" and "net-large" go on from the output folder's "net-fast".
"""

import argparse
import time
from pathlib import Path

from sklearn.base import clone

import sedge
from sedge import HEDDetector, NetworkEdgeDetector

# Photographs have an up and a down, and clutter enough of their own.
FOR_PHOTOGRAPHS = {"max_rotation": 10, "veil": False}
RECIPES = {
    "net-fast": NetworkEdgeDetector(init=None, n_steps=5500, crop_size=224),
    "net": NetworkEdgeDetector(
        init="net-fast",
        multiscale=True,
        n_steps=3000,
        crop_size=224,
        learning_rate=0.0015,
    ),
    "net-large": NetworkEdgeDetector(
        "dinov2-base", init="net-fast", multiscale=True, n_steps=3200, crop_size=196
    ),
    "hed": HEDDetector(init=None, n_steps=3200, batch_size=2, learning_rate=0.004),
}
MODELS = Path(__file__).parents[1] / "sedge" / "models"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bsds500", type=Path)
    parser.add_argument("name", choices=RECIPES)
    parser.add_argument("-o", "--output", type=Path, default=MODELS, help="folder")
    parser.add_argument("--validate", action="store_true")
    parser.add_argument("--n-steps", type=int, help="in place of the recipe's")
    parser.add_argument("--no-deep-supervision", action="store_true", help='of "hed"')
    parser.add_argument("--n-jobs", type=int, default=1)
    args = parser.parse_args()
    if args.validate and args.output == MODELS:
        parser.error("--validate needs -o, or it would replace a shipped network")

    detector = clone(RECIPES[args.name]).set_params(
        n_jobs=args.n_jobs, random_state=0, verbose=True, **FOR_PHOTOGRAPHS
    )
    if args.n_steps is not None:
        detector.set_params(n_steps=args.n_steps)
    if args.no_deep_supervision:
        detector.set_params(deep_supervision=False)
    if detector.init is not None:
        detector.set_params(init=args.output / f"{detector.init}.npz", random_state=1)

    split = "train" if args.validate else "trainval"
    start = time.process_time()
    detector.fit(*sedge.datasets.load_bsds500(args.bsds500, split))
    print(f"Fitted on {split} in {(time.process_time() - start) / 60:.1f} CPU minutes")
    if args.validate:
        score = detector.score(*sedge.datasets.load_bsds500(args.bsds500, "val"))
        print(f"ODS on val: {score:.4f}")

    # A clone of the shipped model then refits it, with the defaults for users' data.
    defaults = type(detector)(init=args.name, denoise=True).get_params()
    defaults.pop("multiscale", None)
    detector.set_params(**defaults)
    args.output.mkdir(parents=True, exist_ok=True)
    sedge.save(detector, args.output / f"{args.name}.npz")


if __name__ == "__main__":
    main()
