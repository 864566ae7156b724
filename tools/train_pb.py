"""Train the shipped "pb" and "gpb" models on the train split of BSDS500."""

import argparse
import time
from pathlib import Path

import sedge

DETECTORS = {"pb": sedge.PbDetector, "gpb": sedge.GlobalPbDetector}
MODELS = Path(__file__).parents[1] / "sedge" / "models"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder that holds BSDS500")
    parser.add_argument("--output", type=Path, default=MODELS, help="folder to write")
    parser.add_argument("--n-jobs", type=int, default=-1)
    args = parser.parse_args()

    X, y = sedge.datasets.load_bsds500(args.data, "train")
    args.output.mkdir(parents=True, exist_ok=True)
    for name, detector_class in DETECTORS.items():
        start = time.perf_counter()
        detector = detector_class(n_jobs=args.n_jobs, random_state=0).fit(X, y)
        detector.set_params(level_exposure=True)
        sedge.save(detector.set_params(n_jobs=None), args.output / f"{name}.npz")
        print(f"{name}: {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    main()
