"""Edge Boxes: recall and time on COCO beside OpenCV's, and time on large maps."""

import time

import numpy as np
from common import make_parser, opencv_detector, peak_megabytes, print_table, seconds

import sedge
from sedge.proposals import edge_boxes

COUNTS = 10, 100, 1000
OVERLAPS = 0.5, 0.7


def load_coco(folder):
    """Yield the photographs that hold objects, each with its boxes."""
    for path in sedge.io.list_files(folder / "images"):
        listing = folder / "boxes" / f"{path.stem}.txt"
        if listing.exists() and listing.read_text().strip():
            image = sedge.io.read_image(path)
            shares = np.loadtxt(listing, ndmin=2)
            centres, sizes = shares[:, [2, 1]], shares[:, [4, 3]]
            corners = np.hstack([centres - sizes / 2, centres + sizes / 2])
            yield image, corners * np.tile(image.shape[:2], 2)


def best_overlaps(objects, boxes):
    """Return each object's best intersection over union with a box."""
    objects, boxes = objects[:, None], boxes[None]
    sides = np.minimum(objects, boxes)[..., 2:] - np.maximum(objects, boxes)[..., :2]
    shared = sides.clip(0).prod(axis=2)
    areas = sum((b[..., 2:] - b[..., :2]).prod(axis=2) for b in (objects, boxes))
    return (shared / (areas - shared)).max(axis=1, initial=0)


def recalls(truths, proposals):
    for count in COUNTS:
        pairs = zip(truths, proposals, strict=True)
        best = np.concatenate([best_overlaps(t, boxes[:count]) for t, boxes in pairs])
        yield " / ".join(f"{np.mean(best >= overlap):.3f}" for overlap in OVERLAPS)


def opencv_proposer(model_path):
    import cv2

    forest = opencv_detector(model_path)
    search = cv2.ximgproc.createEdgeBoxes(maxBoxes=max(COUNTS))

    def propose(edges):
        angles = forest.computeOrientation(edges)
        found, _ = search.getBoundingBoxes(forest.edgesNms(edges, angles), angles)
        x, y, width, height = np.reshape(found, (-1, 4)).T
        return np.column_stack([y, x, y + height, x + width])

    return propose


def recall(args):
    images, truths = zip(*load_coco(args.data / "coco"), strict=True)
    rows = []
    for name in args.models:
        maps = sedge.load_pretrained(name).predict(images)
        methods = {"sedge": lambda edges: edge_boxes(edges)[0]}
        if args.opencv_model:
            methods["OpenCV"] = opencv_proposer(args.opencv_model)
        for method, propose in methods.items():
            propose(maps[0])
            start = time.process_time()
            boxes = [propose(edges) for edges in maps]
            each = f"{1000 * (time.process_time() - start) / len(maps):.0f} ms"
            # sedge's settings were chosen on every second image, from the first.
            for part, taken in {"all": np.s_[:], "held out": np.s_[1::2]}.items():
                found = recalls(truths[taken], boxes[taken])
                rows.append([name, method, part, *found, each])
    print(f"{len(images)} images, {sum(map(len, truths))} objects; IoU {OVERLAPS}")
    print_table(["Edges", "Boxes", "Images", *COUNTS, "CPU time"], rows)


def sizes(args):
    image, _ = next(load_coco(args.data / "coco"))
    edges = sedge.load_pretrained().detect(image)
    rows = []
    for height, width in (64, 64), (480, 640), (1080, 1920), (3000, 4000):
        mosaic = np.tile(edges, (8, 8))[:height, :width].copy()
        noise = np.random.default_rng(0).random(mosaic.shape, np.float32)
        times = [seconds(edge_boxes, each, repeats=1) for each in (mosaic, noise)]
        memory = peak_megabytes(edge_boxes, mosaic)
        cells = [f"{1000 * each:,.0f} ms" for each in times]
        rows.append([f"{width}×{height}", *cells, f"{memory:.0f} MB"])
    print_table(["Size", "Photographs", "Noise", "Memory, photographs"], rows)


if __name__ == "__main__":
    parts = {"recall": recall, "sizes": sizes}
    parser = make_parser(__doc__)
    parser.add_argument("--models", nargs="+", default=["se"])
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    for part in arguments.only:
        parts[part](arguments)
