"""Time and memory of detection at 25 megapixels, and of an image in chunks."""

import tempfile
import time
import tracemalloc
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from common import make_parser, print_table, seconds, seconds_per_image

import sedge
from sedge._imaging._exposure import measure_exposure
from sedge._runtime import _buffers, _dispatch

SHAPE = (4083, 6146)
KINDS = {
    "RGB uint8": lambda image: image,
    "RGB float64": lambda image: image / 255,
    "grey uint8": lambda image: image[..., 1].copy(),
    "RGBA uint8": lambda image: np.dstack([image, np.full_like(image[..., 0], 255)]),
    "memory map": lambda image: memory_map(image),
}


def memory_map(image):
    with tempfile.TemporaryFile() as file:
        mapped = np.memmap(file, image.dtype, "w+", shape=image.shape)
    mapped[...] = image
    return mapped


def mosaic(photos):
    counts = -(-np.array(SHAPE) // photos[0].shape[:2])
    grid = np.arange(counts.prod()).reshape(counts) % len(photos)
    rows = [np.hstack([photos[index] for index in row]) for row in grid]
    return np.vstack(rows)[: SHAPE[0], : SHAPE[1]].copy()


def measure(detect, image):
    """Return seconds, and peak megabytes beyond input and output with all scratch."""
    _buffers._stack.blocks.clear()
    tracemalloc.start()
    start = time.perf_counter()
    output = detect(image).nbytes
    taken, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return taken, (peak - output) / 1e6


def crops_of(large):
    """Cut out 481x321 samples, with the same share of the mosaic's hard seams."""
    corners = product(range(160, SHAPE[0] - 321, 321), range(240, SHAPE[1] - 481, 481))
    return [large[y : y + 321, x : x + 481].copy() for y, x in corners][::5]


def compare_sizes(photos, model):
    large, rows = mosaic(photos), []
    for kind, nms in [("RGB uint8", False), *product(KINDS, [True])]:
        image, small = KINDS[kind](large), [*map(KINDS[kind], crops_of(large))]
        detectors = {"SE+SH": model}
        if not nms:
            detectors["SE+MS+SH"] = sedge.Multiscale(model)
        for name, detector in detectors.items():
            detect = partial(detector.detect, nms=nms)
            usual = min(seconds_per_image(detect, small, 1) for _ in range(2))
            taken, extra = min(measure(detect, image) for _ in range(2))
            ratio = taken / usual * (small[0].size / image.size)
            figures = f"{usual * 1e3:.1f}", f"{taken:.2f}", f"{ratio:.2f}"
            rows.append([name, kind, nms, *figures, f"{extra:.0f}"])
    rows.sort(key=lambda row: row[0], reverse=True)
    header = ["Detector", "Input", "nms", "481x321, ms", "25 MP, s", "Per pixel"]
    print_table([*header, "Extra MB"], rows)


def compare_settings(photos, model):
    large, rows = mosaic(photos), []
    expected = model.detect(large)
    settings = [(name, 1) for name in _dispatch.AVAILABLE]
    for name, n_jobs in [*settings, (_dispatch.AVAILABLE[-1], 2)]:
        with _dispatch.use_instruction_set(name):
            detect = model.set_params(n_jobs=n_jobs).detect
            same = np.array_equal(detect(large), expected)
            rows.append(
                [name, n_jobs, f"{seconds(detect, large, repeats=1):.2f}", same]
            )
    model.set_params(n_jobs=None)
    print_table(["SEDGE_SIMD", "n_jobs", "25 MP, s", "Same bytes"], rows)


def compare_chunked(photos, model):
    """Go from a Zarr store to another, on Dask's two threads."""
    import dask
    import dask.array as da
    import zarr

    large, rows = mosaic(photos), []
    for n_copies, nms in (1, False), (1, True), (10, False):
        with tempfile.TemporaryDirectory() as folder, dask.config.set(num_workers=2):
            source, target = Path(folder, "image.zarr"), Path(folder, "edges.zarr")
            copies = da.concatenate([da.from_array(large, name=False)] * n_copies)
            copies.rechunk((1024, 1024, 3)).to_zarr(source)
            image = zarr.open_array(source, mode="r")
            tracemalloc.start()
            start = time.perf_counter()
            sedge.detect_chunked(model, image, nms=nms).to_zarr(target)
            taken = time.perf_counter() - start
            peak = tracemalloc.get_traced_memory()[1] / 1e6
            tracemalloc.stop()
            top = zarr.open_array(target, mode="r")[:4000]
            # The exposure is that of all the copies, whose sample is another.
            first = sedge.Raster(large, exposure=measure_exposure(sedge.Raster(copies)))
            same = np.array_equal(top, model.detect(first, nms=nms)[:4000])
        rows.append([25 * n_copies, nms, f"{taken:.1f}", f"{peak:.0f}", same])
    print_table(["MP", "nms", "Zarr to Zarr, s", "Peak MB", "Same bytes"], rows)


def main():
    parser = make_parser(__doc__)
    parts = ["sizes", "settings", "chunks"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    args = parser.parse_args()
    images, _ = sedge.datasets.load_bsds500(args.data / "BSDS500", "val", n_images=20)
    photos = [image for image in images if image.shape[0] < image.shape[1]]
    model = sedge.load_pretrained()
    if "sizes" in args.only:
        compare_sizes(photos, model)
    if "settings" in args.only:
        compare_settings(photos, model)
    if "chunks" in args.only:
        compare_chunked(photos, model)


if __name__ == "__main__":
    main()
