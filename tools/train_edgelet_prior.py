"""Learn the shape prior of sedge.curves.meaningful_edgelets from BSDS500 train.

Every edgelet of every annotator's outlines is counted. A few shapes are chosen to
stand for them all, by Fréchet distance.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np

from sedge._storage._atomic import atomic_write
from sedge.curves._edgelet_chains import connect_corners, crosses_itself
from sedge.curves._edgelet_prior import (
    LENGTHS,
    N_SYMMETRIES,
    PRIOR_FILE,
    ShapePrior,
    decode_shapes,
    encode_shapes,
    squared_frechet,
    symmetries,
    to_blocks,
)
from sedge.curves._linking import link_pixels
from sedge.curves._ranges import indices_of
from sedge.datasets import load_bsds500

N_PROTOTYPES = 32
N_CANDIDATES = 256


def outline_edgelets(outlines, length, generator):
    """Return every edgelet along thin outlines, as (n, length, 2) points."""
    framed = np.pad(outlines, 1)
    width = framed.shape[1]
    # An outline does not say which corner of a diagonal step to take.
    corner_odds = generator.random(framed.size, np.float32)
    path, offsets = connect_corners(
        *link_pixels(framed, framed.astype(np.float32), through_junctions=True),
        corner_odds,
        width,
    )
    starts = indices_of(
        offsets[:-1], np.maximum(offsets[:-1], offsets[1:] - length + 1)
    )
    edgelets = path[starts[:, None] + np.arange(length)]
    return np.stack(np.divmod(edgelets[~crosses_itself(edgelets)], width), axis=2)


def count_shapes(annotations, length, generator):
    """Return the distinct shapes and their counts, most frequent first."""
    counter = Counter()
    for annotation in annotations:
        edgelets = outline_edgelets(annotation.boundaries(), length, generator)
        counter.update(encode_shapes(edgelets).tolist())
    return np.array(counter.most_common()).T


def choose_prototypes(shapes, counts, length):
    """Add, one by one, the shape that most lowers the mean distance to the nearest."""
    paths = decode_shapes(shapes, length)
    distances = []
    for candidate in paths[:N_CANDIDATES]:
        blocks = to_blocks(symmetries(candidate[None]))
        distances.append(squared_frechet(paths, blocks)[:, :N_SYMMETRIES].min(axis=1))
    distances = np.sqrt(distances, dtype=np.float64)
    chosen, nearest = [], np.full(len(shapes), np.inf)
    while len(chosen) < N_PROTOTYPES and nearest[:N_CANDIDATES].any():
        chosen.append(np.argmin(np.minimum(distances, nearest) @ counts))
        nearest = np.minimum(nearest, distances[chosen[-1]])
    # Distances on a grid often tie; such an edgelet is shared out equally.
    is_nearest = distances[chosen] == nearest
    weights = np.rint(is_nearest / is_nearest.sum(axis=0) @ counts)
    print(
        f"Length {length}: {counts.sum()} edgelets of {len(shapes)} shapes lie "
        f"{np.average(nearest, weights=counts):.2f} px from {len(chosen)} prototypes"
    )
    return shapes[chosen].astype(np.int32), weights.astype(np.int32)


def train(annotations, length, random_state=0):
    generator = np.random.default_rng(random_state)
    shapes, counts = count_shapes(annotations, length, generator)
    return ShapePrior(length, *choose_prototypes(shapes, counts, length))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder that holds BSDS500")
    parser.add_argument("-o", "--output", type=Path, default=PRIOR_FILE)
    args = parser.parse_args()
    _, y = load_bsds500(args.data, "train")
    annotations = [annotation for item in y for annotation in item]
    arrays = {}
    for length in LENGTHS:
        prior = train(annotations, length)
        for name in ("shapes", "counts"):
            arrays[f"{name}_{length}"] = getattr(prior, name)
    with atomic_write(args.output) as partial:
        np.savez_compressed(partial, **arrays)


if __name__ == "__main__":
    main()
