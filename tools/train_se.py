"""Make the shipped "se" model from BSDS500 train and val.

python tools/train_se.py BSDS500_FOLDER
"""

import argparse
from pathlib import Path

import sedge


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bsds500", type=Path)
    default = Path(__file__).parents[1] / "sedge" / "models" / "se.npz"
    parser.add_argument("-o", "--output", type=Path, default=default)
    args = parser.parse_args()

    # More patches in larger leaves: as accurate as it can be at its size and speed.
    model = sedge.StructuredEdgeDetector(
        n_patches=3_000_000,
        min_samples_split=64,
        n_trees_eval=3,
        n_jobs=-1,
        random_state=0,
        verbose=True,
    )
    model.fit(*sedge.datasets.load_bsds500(args.bsds500, "trainval"))
    model.set_params(level_exposure=True)
    sedge.save(model.set_params(n_jobs=None, verbose=False), args.output)


if __name__ == "__main__":
    main()
