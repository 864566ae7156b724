"""Score models on degraded, enlarged and turned photographs, and time 12 MP."""

import io
from pathlib import Path

import numpy as np
from common import make_parser, peak_megabytes, print_table, seconds
from PIL import Image
from scipy import ndimage

import sedge
from sedge.datasets import load_bsds500
from sedge.metrics import boundary_scores

MODELS = ("se", "refined-fast", "refined", "net-fast", "net", "net-large", "hed")
ENLARGEMENT = 4


def as_bytes(values):
    return np.rint(values).clip(0, 255).astype(np.uint8)


def compress(image):
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=10)
    return np.asarray(Image.open(file))


def add_noise(image):
    # Seeded by the image, so that every model sees the same noise.
    random = np.random.default_rng(image.sum())
    return as_bytes(image + random.normal(0, 15, image.shape))


def resize(array, shape, method=Image.Resampling.BICUBIC):
    return np.array(Image.fromarray(array).resize(shape[::-1], method))


FAULTS = {
    "Clean": np.asarray,
    "Enlarged": lambda x: resize(x, [ENLARGEMENT * side for side in x.shape[:2]]),
    "Haze": lambda x: as_bytes(0.3 * x + 160),
    "Dark": lambda x: as_bytes(0.1 * x),
    "Noise": add_noise,
    "JPEG": compress,
    "Grey": lambda x: np.asarray(Image.fromarray(x).convert("L")),
}


def load(name):
    return sedge.load(name) if Path(name).is_file() else sedge.load_pretrained(name)


def thin_map(model, image, fault):
    """Return the thinned map of a spoilt image, at the size of its labels."""
    spoilt = FAULTS[fault](image)
    if fault != "Enlarged":
        return model.detect(spoilt, nms=True)
    if model.traits.working_size is None:
        model = sedge.Resized(model)
    edges = resize(model.detect(spoilt), image.shape[:2], Image.Resampling.BOX)
    return sedge.non_max_suppression(edges.clip(0, 1))


def degraded(args):
    """Print the clean ODS, each fault's loss, and the cost of keeping one threshold."""
    X, y = (
        list(part[:: args.every])
        for part in load_bsds500(args.data / "BSDS500", args.split)
    )
    faults = [fault for fault in args.faults if fault != "Clean"]
    losses, gaps = [], []
    for name in args.models:
        model = load(name)
        clean, *others = (
            boundary_scores(y, [thin_map(model, x, fault) for x in X], nms=False)
            for fault in ("Clean", *faults)
        )
        at_clean = [
            np.interp(clean.ods_threshold, each.thresholds, each.f_measure)
            for each in others
        ]
        losses.append([name, f"{clean.ods:.3f}"])
        losses[-1] += [f"{clean.ods - each.ods:.3f}" for each in others]
        gaps.append([name, f"{clean.ods_threshold:.2f}"])
        gaps[-1] += [f"{s.ods - f:.3f}" for s, f in zip(others, at_clean, strict=True)]
    print_table(["ODS lost", "Clean ODS", *faults], losses)
    print()
    print_table(["ODS less F at the clean threshold", "Threshold", *faults], gaps)


def large(args):
    """Time a photograph at its own size and at 12 MP, on one thread."""
    small = load_bsds500(args.data / "BSDS500", "test", n_images=1)[0][0]
    big = resize(small, (3000, 4000))
    rows = []
    for name in args.models:
        model = load(name)
        if model.traits.working_size is None:
            model, name = sedge.Resized(model), f"Resized({name})"
        model.detect(small)
        rows.append([name])
        for image in small, big:
            rows[-1].append(f"{seconds(model.detect, image):.2f}")
        rows[-1].append(f"{peak_megabytes(model.detect, big):.0f}")
    print_table(["Model", "481 x 321 (s)", "12 MP (s)", "12 MP (MB)"], rows)


def fine(args):
    """Score the two forests and Canny on the outlines of objects, and on all edges."""
    X, y = load_bsds500(args.data / "BSDS500", "test")
    files = sedge.io.list_files(args.data / "brind" / "test")
    brind = [sedge.Boundaries(sedge.io.read_image(file) > 127) for file in files]
    models = {name: load(name) for name in ("se", "se-fine")}
    rows = []
    for name, model in (models | {"Canny": sedge.CannyDetector()}).items():
        maps = [model.detect(image, nms=True) for image in X]
        rows.append([name])
        for truth in y, brind:
            scores = boundary_scores(truth, maps, nms=False, protocol="bsds500")
            rows[-1].append(f"{scores.ods:.3f}")
    print_table(["ODS", "BSDS500", "BRIND"], rows)


def draw_cracks(seed, degrees, side=256):
    """Return mottled concrete with two wandering upright cracks, then turned."""
    random = np.random.default_rng(seed)
    canvas = side * 3 // 2  # so that a turned crop has no empty corners
    cracks = np.zeros((canvas, canvas), bool)
    for start in random.uniform(0.3, 0.45), random.uniform(0.55, 0.7):
        drift = ndimage.gaussian_filter1d(random.normal(0, 0.6, canvas), 4).cumsum()
        columns = start * canvas + drift
        cracks |= np.abs(np.arange(canvas) - columns[:, None]) < random.uniform(1, 2)
    grain, stains = (
        ndimage.gaussian_filter(random.normal(size=cracks.shape), sigma)
        for sigma in (0.8, 5)
    )
    image = 150 + 40 * grain + 250 * stains - random.uniform(25, 50) * cracks
    middle = (slice(side // 4, side // 4 + side),) * 2
    image, cracks = (
        ndimage.rotate(each, degrees, reshape=False, order=order)[middle]
        for each, order in ((image, 3), (cracks.astype(float), 1))
    )
    # Only the disc that every turn shows is scored.
    is_corner = np.hypot(*np.indices(image.shape) - side / 2) > side / 2 - 8
    return as_bytes(image), sedge.Boundaries(cracks > 0.4, is_corner)


def turned(args):
    """Fit on upright cracks, and print the recall of turned ones at one threshold."""
    angles = (0, 10, 20, 45, 70, 90, 120, 160)
    X, y = zip(*(draw_cracks(seed, 0) for seed in range(10)), strict=True)
    tests = [
        list(
            zip(*(draw_cracks(seed, angle) for seed in range(1000, 1040)), strict=True)
        )
        for angle in angles
    ]
    rows = []
    for augment in False, True:
        model = sedge.StructuredEdgeDetector(augment=augment, random_state=0).fit(X, y)
        scores = [
            boundary_scores(
                truth, [model.detect(x, nms=True) for x in images], nms=False
            )
            for images, truth in tests
        ]
        threshold = scores[0].ods_threshold
        recalls = (np.interp(threshold, s.thresholds, s.recall) for s in scores)
        rows.append([augment, f"{scores[0].ods:.3f}", *(f"{r:.3f}" for r in recalls)])
    print_table(["augment", "Upright ODS", *(f"Recall, {a}°" for a in angles)], rows)


def main():
    by_name = {part.__name__: part for part in (degraded, large, fine, turned)}
    parser = make_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=by_name, default=by_name)
    parser.add_argument("--models", nargs="+", default=MODELS, help="names or files")
    parser.add_argument("--faults", nargs="+", choices=FAULTS, default=FAULTS)
    parser.add_argument("--split", choices=("val", "test"), default="test")
    parser.add_argument("--every", type=int, default=10, help="use every nth image")
    args = parser.parse_args()
    for name in args.only:
        by_name[name](args)


if __name__ == "__main__":
    main()
