"""Semantic boundary scores beside pyEdgeEval's, on COCO's panoptic masks.

    python benchmarks/bench_semantic.py DATA [--cache FILE]

DATA holds coco/ with images/, panoptic/ and panoptic.json. pyEdgeEval takes minutes,
so its answers and times can be kept in a JSON file.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np
from scipy import ndimage

import sedge

PERSON = 1
N_IMAGES = 3

# Name: (n_images, thin, instances, max_distance, n_thresholds). As in pyEdgeEval's
# protocols, detections inside an object count only with instances.
CASES = {
    "thin, instances, 0.02": (3, True, True, 0.02, 9),
    "thin, classes, 0.02": (3, True, False, 0.02, 9),
    "raw, instances, 0.0035": (3, False, True, 0.0035, 9),
    "raw, classes, 0.0035": (2, False, False, 0.0035, 4),
    "thin, instances, 0.0035, 99 thresholds": (1, True, True, 0.0035, 99),
}


def load_images(root):
    """Return (classes, instances, map of people) for images with several people."""
    loaded = []
    for entry in json.loads((root / "panoptic.json").read_text())["annotations"]:
        segments = entry["segments_info"]
        areas = [each["area"] for each in segments if each["category_id"] == PERSON]
        photograph = root / "images" / entry["file_name"].replace(".png", ".jpg")
        if len(areas) < 2 or sum(areas) < 20_000 or not photograph.exists():
            continue
        colours = sedge.io.read_image(root / "panoptic" / entry["file_name"])
        ids = colours[..., :3] @ np.array([1, 256, 256**2])
        classes, instances = np.zeros((2, *ids.shape), np.int32)
        for number, segment in enumerate(segments, 1):
            classes[ids == segment["id"]] = segment["category_id"]
            instances[ids == segment["id"]] = number
        loaded.append((classes, instances, imitate_network(photograph, classes)))
        if len(loaded) == N_IMAGES:
            break
    return loaded


def imitate_network(photograph, classes):
    """Return the photograph's gradient near people, in 8 bits."""
    grey = np.atleast_3d(sedge.io.read_image(photograph)).mean(axis=2)
    gradient = ndimage.gaussian_gradient_magnitude(grey, 1.5)
    nearness = np.minimum(1, 2 * ndimage.gaussian_filter(1.0 * (classes == PERSON), 6))
    strengths = np.minimum(1, gradient / np.percentile(gradient, 99.5)) * nearness
    return np.rint(255 * strengths).astype(np.uint8)


def run_sedge(images, thin, instances, max_distance, n_thresholds):
    scores = sedge.metrics.semantic_boundary_scores(
        [sedge.metrics.ClassMap(classes, objects) for classes, objects, _ in images],
        [{PERSON: edges} for _, _, edges in images],
        thin=thin,
        instances=instances,
        ignore_inside=not instances,
        skip_absent=not instances,
        max_distance=max_distance,
        n_thresholds=n_thresholds,
        nms=False,
    )
    return [scores.ods, scores.ois, scores.ap]


def run_pyedgeeval(images, thin, instances, max_distance, n_thresholds):
    from pyEdgeEval.common import multi_label
    from pyEdgeEval.common.utils import check_thresholds
    from pyEdgeEval.edge_tools import loop_instance_mask2edge, loop_mask2edge

    def score(sample):
        classes, objects, edges = images[sample["name"]]
        people = classes == PERSON
        planes = np.stack([~people, people]).astype(np.uint8)
        drawing = {"ignore_indices": [], "radius": 1 if thin else 2, "thin": thin}
        if instances:
            ids = people * (1000 * PERSON + objects)
            truth = loop_instance_mask2edge(planes, ids, [PERSON], **drawing)
        else:
            truth = loop_mask2edge(planes, **drawing)
        return multi_label.evaluate_boundaries_threshold(
            check_thresholds(n_thresholds),
            edges / 255,
            truth[PERSON],
            people,
            max_dist=max_distance,
            apply_thinning=thin,
            kill_internal=not instances,
            skip_if_nonexistent=not instances,
        )

    samples = [{"name": index} for index in range(len(images))]
    scores = multi_label.calculate_metrics(score, n_thresholds, samples, nproc=1)[2]
    return [float(scores[name]) for name in ("ODS_f1", "OIS_f1", "AUC")]


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path, default=Path("pyedgeeval.json"))
    args = parser.parse_args()
    warnings.simplefilter("ignore", DeprecationWarning)
    images = load_images(args.data / "coco")
    cached = json.loads(args.cache.read_text()) if args.cache.exists() else {}
    for name, (n_images, *settings) in CASES.items():
        if name not in cached:
            cached[name] = timed(run_pyedgeeval, images[:n_images], *settings)
            args.cache.write_text(json.dumps(cached))

    run_sedge(images[:1], True, False, 0.02, 1)  # imports
    print("\ncase: ODS, OIS and AP less pyEdgeEval's; seconds of each; their ratio")
    for name, (n_images, *settings) in CASES.items():
        theirs, their_time = cached[name]
        ours, our_time = timed(run_sedge, images[:n_images], *settings)
        gaps = " ".join(f"{gap:+.4f}" for gap in np.subtract(ours, theirs))
        times = f"{our_time:.3f} {their_time:.1f} {their_time / our_time:.0f}"
        print(f"{name}: ODS {ours[0]:.4f}; {gaps}; {times}")


if __name__ == "__main__":
    main()
