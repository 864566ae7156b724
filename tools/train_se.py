"""Make the shipped "se" or "se-fine" model from BSDS500 train and val.

python tools/train_se.py BSDS500_FOLDER
python tools/train_se.py BSDS500_FOLDER --fine BRIND_FOLDER

"se-fine" learns from BRIND's outlines of the same photographs, which BRIND_FOLDER holds
as trainval/NAME.png.
"""

import argparse
from pathlib import Path

import sedge

MODELS = Path(__file__).parents[1] / "sedge" / "models"
# More patches in larger leaves: as accurate as a model can be at its size and speed.
SETTINGS = {
    # Degraded views would cost it .003 ODS on clean images, and denoising does more.
    "se": {
        "n_patches": 3_000_000,
        "min_samples_split": 64,
        "n_trees_eval": 1.25,
        "augment": False,
        "scale": 1,
    },
    # Photographs stand upright, so they are not turned.
    "se-fine": {
        "n_patches": 4_000_000,
        "min_samples_split": 64,
        "min_edge_share": 0.1,
        "sharpen": 1,
        "augment": ("mirror", "scale"),
        "scale": 2,
    },
}


def brind_outlines(bsds500, brind):
    """Return BRIND's annotations, in the order of `load_bsds500`."""
    photographs = [
        path
        for split in ("train", "val")
        for path in sedge.io.list_files(next(bsds500.rglob(f"images/{split}")))
    ]
    files = (brind / "trainval" / f"{path.stem}.png" for path in photographs)
    return [sedge.Boundaries(sedge.io.read_image(file) > 127) for file in files]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bsds500", type=Path)
    parser.add_argument("--fine", type=Path, metavar="BRIND_FOLDER")
    parser.add_argument("-o", "--output", type=Path, default=MODELS, help="folder")
    parser.add_argument("--n-jobs", type=int, default=-1)
    args = parser.parse_args()

    name = "se" if args.fine is None else "se-fine"
    X, y = sedge.datasets.load_bsds500(args.bsds500, "trainval")
    if args.fine is not None:
        y = brind_outlines(args.bsds500, args.fine)
    model = sedge.StructuredEdgeDetector(
        **SETTINGS[name],
        n_jobs=args.n_jobs,
        random_state=0,
        verbose=True,
    ).fit(X, y)
    model.set_params(level_exposure=True, denoise=True, n_jobs=None, verbose=False)
    model.set_params(tint=name == "se")
    sedge.save(model, args.output / f"{name}.npz")


if __name__ == "__main__":
    main()
