"""Train the shipped "sketch-tokens" model on the train and val splits of BSDS500."""

import argparse
import resource
import sys
import time
from pathlib import Path

import sedge

MODEL = Path(__file__).parents[1] / "sedge" / "models" / "sketch-tokens.npz"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder that holds BSDS500")
    parser.add_argument("--output", type=Path, default=MODEL, help="file to write")
    parser.add_argument("--n-jobs", type=int, default=-1)
    args = parser.parse_args()

    X, y = [], []
    for split in ("train", "val"):
        images, annotations = sedge.datasets.load_bsds500(args.data, split)
        X += images
        y += annotations
    start = time.perf_counter()
    detector = sedge.SketchTokensDetector(
        augment=False, n_jobs=args.n_jobs, random_state=0, verbose=True
    )
    detector.fit(X, y)
    detector.set_params(level_exposure=True)
    sedge.save(detector.set_params(n_jobs=None, verbose=False), args.output)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    size = args.output.stat().st_size
    print(
        f"{time.perf_counter() - start:.0f} s, {time.process_time():.0f} s of CPU, "
        f"{peak / 1e9:.1f} GB of memory, {size / 1e6:.1f} MB on disk"
    )


if __name__ == "__main__":
    main()
