"""Time reading, writing, the command's cold start and a folder of 1,000 JPEGs."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import make_parser, print_table, seconds, seconds_per_image
from PIL import Image

import sedge

N_FILES = 1000
N_PEER_FILES = 40
SAVED_AS = {
    "JPEG": ("a.jpg", {"quality": 95}),
    "PNG": ("a.png", {"compress_level": 3}),
    "TIFF": ("a.tif", {}),
    "TIFF with LZW": ("a.tif", {"compression": "tiff_lzw"}),
}
OPENCV_LOOP = """
import sys, cv2
cv2.setNumThreads(1)
detector = cv2.ximgproc.createStructuredEdgeDetection(sys.argv[1])
for path in sys.argv[3:]:
    image = cv2.imread(path)[..., ::-1].astype("float32") / 255
    cv2.imwrite(sys.argv[2], (detector.detectEdges(image) * 255).astype("uint8"))
"""


def python(*words):
    """Run a fresh interpreter; return its seconds and its peak megabytes."""
    # A child's peak starts at its parent's, so a small process stands between them.
    wrapper = (
        "import resource, subprocess, sys, time\n"
        "start = time.perf_counter()\n"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)\n"
        "print(time.perf_counter() - start,"
        " resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", wrapper, sys.executable, *map(str, words)]
    elapsed, peak = map(float, subprocess.check_output(command).split())
    return elapsed, peak / (1e6 if sys.platform == "darwin" else 1e3)


def row(name, *words, repeats=3):
    elapsed, peak = np.median([python(*words) for _ in range(repeats)], axis=0)
    return [name, f"{elapsed:.2f}", f"{peak:.0f}"]


def codecs(photos, scratch):
    import cv2

    cv2.setNumThreads(1)
    tiles = [sedge.io.read_image(path) for path in photos[:81]]
    tiles = [tile.swapaxes(0, 1) if len(tile) > 321 else tile for tile in tiles]
    small = np.ascontiguousarray(tiles[0])
    large = np.vstack([np.hstack(tiles[row::9]) for row in range(9)])[:, :4154]
    readers = [sedge.io.read_raster, lambda p: np.array(Image.open(p)), cv2.imread]
    writers = [
        sedge.io.write_edge_map,
        lambda p, e: Image.fromarray(np.rint(e * 255).astype(np.uint8)).save(p),
        lambda p, e: cv2.imwrite(p, cv2.convertScaleAbs(e, alpha=255)),
    ]
    detector, rows = sedge.load_pretrained(), []
    for size, image, repeats in [("481 x 321", small, 15), ("12 MP", large, 3)]:
        for kind, (name, options) in SAVED_AS.items():
            path = str(scratch / name)
            Image.fromarray(image).save(path, **options)
            times = [seconds(read, path, repeats=repeats) for read in readers]
            rows.append([f"Read {kind}, {size}", *(f"{1000 * t:.1f}" for t in times)])
        path, edges = str(scratch / "edges.png"), detector.detect(image)
        times = [seconds(write, path, edges, repeats=repeats) for write in writers]
        name = f"Write an edge map as PNG, {size}"
        rows.append([name, *(f"{1000 * t:.1f}" for t in times)])
    print_table(["Task", "sedge (ms)", "Pillow", "OpenCV"], rows)


def commands(photos, scratch, opencv_model):
    detect = ["-m", "sedge", "detect", "--quiet"]
    edges = scratch / "detected.png"
    rows = [
        row("import sedge", "-c", "import sedge"),
        row("import sklearn", "-c", "import sklearn"),
        row("sedge --help", "-m", "sedge", "--help"),
        row("sedge detect, one photograph", *detect, photos[0], "-o", edges),
    ]
    (scratch / "in").mkdir()
    for index in range(N_FILES):
        shutil.copyfile(photos[index % len(photos)], scratch / f"in/{index}.jpg")
    output = scratch / "out"
    for options in ("-j 1", "-j 2", "-j 1 --sharpen 0"):
        name = f"sedge detect, {N_FILES:,} JPEGs, {options}"
        words = [*detect, scratch / "in", "-o", output, *options.split()]
        rows.append(row(name, *words, repeats=1))
        assert len(sedge.io.list_files(output)) == N_FILES
        shutil.rmtree(output)
    images = [sedge.io.read_image(path) for path in photos[::5]]
    alone = N_FILES * seconds_per_image(
        sedge.load_pretrained().detect, images, repeats=1
    )
    rows.append([f"detect alone, one thread (from {len(images)})", f"{alone:.2f}", ""])
    if opencv_model:
        loop = ["-c", OPENCV_LOOP, opencv_model, edges]
        one = row("OpenCV, one photograph", *loop, photos[0], repeats=1)
        some = row("", *loop, *photos[: N_PEER_FILES + 1], repeats=1)
        each = (float(some[1]) - float(one[1])) / N_PEER_FILES
        name = f"OpenCV, {N_FILES:,} JPEGs, one thread (from {N_PEER_FILES})"
        rows += [one, [name, f"{float(one[1]) + each * N_FILES:.2f}", some[2]]]
    print_table(["Command", "Time (s)", "Peak (MB)"], rows)


def main():
    args = make_parser(__doc__).parse_args()
    photos = sedge.io.list_files(args.data / "BSDS500/data/images/train")
    with tempfile.TemporaryDirectory() as scratch:
        codecs(photos, Path(scratch))
        print()
        commands(photos, Path(scratch), args.opencv_model)


if __name__ == "__main__":
    main()
