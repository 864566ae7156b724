"""`sedge detect` on a 720p video, from file to file, beside a loop over OpenCV's."""

import tempfile
import time
from pathlib import Path

import av
import numpy as np
from common import make_parser, opencv_detector, print_table
from PIL import Image

import sedge
from sedge.cli import main

HEIGHT, WIDTH, RATE = 720, 1280, 30
N_OPENCV_FRAMES = 6


def film(path, images, n_frames):
    """Pan over photographs at twice their size, with a sensor's noise, into H.264."""
    wide = [image for image in images if image.shape[1] > image.shape[0]]
    mosaic = np.vstack([np.hstack(wide[:3]), np.hstack(wide[3:6])])
    scene = Image.fromarray(mosaic).resize((2 * mosaic.shape[1], 2 * len(mosaic)))
    scene, random = np.asarray(scene), np.random.default_rng(0)
    noise = random.normal(0, 2, (HEIGHT + 64, WIDTH, 1)).astype(np.float32)
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", RATE, {"preset": "veryfast"})
        stream.codec_context.height, stream.codec_context.width = HEIGHT, WIDTH
        for share in np.linspace(0, 1, n_frames):
            top, left = (share * np.subtract(scene.shape[:2], (HEIGHT, WIDTH))).astype(
                int
            )
            view = scene[top:, left:][:HEIGHT, :WIDTH]
            view = (view + noise[random.integers(64) :][:HEIGHT]).clip(0, 255)
            frame = av.VideoFrame.from_ndarray(view.astype(np.uint8), "rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def opencv_rate(model_path, source, target):
    import cv2

    forest = opencv_detector(model_path)
    cv2.setNumThreads(-1)
    start = time.perf_counter()
    capture, codec = cv2.VideoCapture(source), cv2.VideoWriter_fourcc(*"mp4v")
    writer = cv2.VideoWriter(target, codec, RATE, (WIDTH, HEIGHT), isColor=False)
    for _ in range(N_OPENCV_FRAMES):
        edges = forest.detectEdges(capture.read()[1][..., ::-1] / np.float32(255))
        writer.write((255 * edges).astype(np.uint8))
    writer.release()
    return N_OPENCV_FRAMES / (time.perf_counter() - start)


def run(args, folder):
    images, _ = sedge.datasets.load_bsds500(args.data / "BSDS500", "test", n_images=20)
    source = str(folder / "clip.mp4")
    film(source, images, args.frames)
    # One short run first, so that no other pays for the imports.
    film(str(folder / "short.mp4"), images, 2)
    main(["detect", str(folder / "short.mp4"), "-o", str(folder / "first.mp4"), "-q"])
    rows = []
    for index, options in enumerate(args.options):
        target = folder / f"{index}.mp4"
        start = time.perf_counter()
        assert main(["detect", source, "-o", str(target), "-q", *options.split()]) == 0
        rate = args.frames / (time.perf_counter() - start)
        size = 8e-6 * target.stat().st_size * RATE / args.frames
        rows.append([options, f"{rate:.1f}", f"{size:.0f} Mbit/s"])
    if args.opencv_model:
        rate = opencv_rate(args.opencv_model, source, str(folder / "opencv.mp4"))
        rows.append(["OpenCV", f"{rate:.1f}", ""])
    print_table(["Options", "Frames a second", "Output"], rows)


if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument("--frames", type=int, default=150)
    parser.add_argument(
        "--options", nargs="+", default=["-m se --sharpen 0", "-m se", "-m net-fast"]
    )
    with tempfile.TemporaryDirectory() as temporary:
        run(parser.parse_args(), Path(temporary))
