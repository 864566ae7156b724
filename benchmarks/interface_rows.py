"""Each public function, estimator and command, with its peer if it has one."""

import contextlib
from collections.abc import Callable
from io import StringIO
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd
import tifffile
from bench_deliverables import write_with_rasterio
from bench_pixel_classifier import peer_classify
from bench_proposals import opencv_proposer
from common import opencv_detector
from interface_inputs import write_with_opencv
from scipy import ndimage
from skimage import exposure, feature, graph, measure, morphology
from skimage import metrics as skimage_metrics
from skimage.segmentation import slic, watershed
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import GridSearchCV

import sedge
from sedge import curves, features, io, metrics, proposals, segmentation
from sedge.cli import main as run_command
from sedge.features._energy import quadrature_pairs


class Row(NamedTuple):
    """Its jobs are functions from `Inputs` to a call and its arguments."""

    name: str
    job: Callable
    peer_name: str = ""
    peer: Callable | None = None


def on(function, *names):
    """Make the job that passes a function some of the `Inputs`."""
    return lambda inputs: (function, *(getattr(inputs, name) for name in names))


def row(function, given, *peer):
    """Name a row after its function, whose arguments ``given`` takes from `Inputs`."""
    return Row(f"`{function.__name__}`", lambda i: (function, *given(i)), *peer)


def list_detectors(X, y):
    shipped = sedge.load_pretrained()
    return {
        "SE, `sharpen=0`": sedge.load_pretrained().set_params(sharpen=0),
        **{f'`"{n}"`': sedge.load_pretrained(n) for n in sedge.pretrained_names()},
        "`Multiscale`": sedge.Multiscale(shipped),
        "`Resized`": sedge.Resized(shipped),
        "`CannyDetector`": sedge.CannyDetector(),
        "`GradientDetector`": sedge.GradientDetector(),
        "`SecondMomentDetector`": sedge.SecondMomentDetector(random_state=0).fit(X, y),
    }


def detection_rows(detectors, opencv):
    forest = "OpenCV's forest", on(opencv.detectEdges, "floats")
    for name, detector in detectors.items():
        yield Row(name, on(detector.detect, "image"), *forest)
    detect = detectors['`"se"`'].detect
    yield Row('`"se"` on a `Volume`', lambda i: (detect, sedge.Volume(i.stack)))


def map_rows(opencv):
    def thin(edges):
        return opencv.edgesNms(edges, opencv.computeOrientation(edges), r=1, s=5)

    def rescale(image):
        ends = tuple(np.percentile(image, (1, 99)))
        return exposure.rescale_intensity(image, ends)

    def energy(grey):
        return [
            sum(cv2.filter2D(grey, cv2.CV_32F, taps) ** 2 for taps in pair)
            for pair in quadrature_pairs(1.0)
        ]

    thinning = "OpenCV", on(thin, "edges")
    angles = "OpenCV", on(opencv.computeOrientation, "edges")
    return [
        row(
            sedge.level_exposure,
            lambda i: [i.image],
            "scikit-image",
            on(rescale, "image"),
        ),
        row(sedge.check_edge_map, lambda i: [i.edges]),
        row(sedge.non_max_suppression, lambda i: [i.edges], *thinning),
        row(sedge.published_thinning, lambda i: [i.edges], *thinning),
        row(sedge.edge_orientation, lambda i: [i.edges], *angles),
        row(
            features.oriented_energy,
            lambda i: [i.cells],
            "OpenCV's filters",
            on(energy, "cells"),
        ),
        row(features.boundary_cues, lambda i: [i.image]),
        row(features.texton_map, lambda i: [i.image]),
        row(features.spectral_boundaries, lambda i: [i.thin]),
    ]


def region_rows(opencv_model):
    def cut_with_skimage(ucm, edges):
        labels = segmentation.cut(ucm, n_regions=100)
        ties = graph.rag_boundary(labels, np.exp(-10 * edges).astype(float))
        return graph.cut_normalized(labels, ties, rng=0)

    def n_superpixels(inputs):
        return min(inputs.labels.size // 100, 400)

    return [
        row(segmentation.ultrametric_contour_map, lambda i: [i.edges]),
        row(segmentation.cut, lambda i: [i.ucm, 0.3]),
        row(segmentation.merge_small_regions, lambda i: [i.ucm, 50]),
        row(
            segmentation.normalized_cut,
            lambda i: [i.ucm, 6],
            "scikit-image",
            on(cut_with_skimage, "ucm", "edges"),
        ),
        row(
            segmentation.segment_from_scribbles,
            lambda i: [i.ucm, i.scribbles],
            "scikit-image's `watershed`",
            on(watershed, "edges", "scribbles"),
        ),
        row(
            segmentation.superpixels,
            lambda i: [i.image, n_superpixels(i)],
            "scikit-image's `slic`",
            lambda i: (slic, i.image, n_superpixels(i)),
        ),
        row(
            proposals.edge_boxes,
            lambda i: [i.edges],
            "OpenCV",
            on(opencv_proposer(opencv_model), "edges"),
        ),
    ]


def learning_rows(models):
    segmenter = models["objects"]
    yield Row(
        "`ObjectSegmenter.segment`",
        on(segmenter.segment, "cells"),
        "Pixel forest",
        on(models["objects' peer"].segment, "cells"),
    )
    yield Row(
        "`segment_chunked`",
        on(
            lambda cells: segmentation.segment_chunked(segmenter, cells).compute(
                scheduler="sync"
            ),
            "cells",
        ),
    )
    yield Row(
        "`PixelClassifier.classify`",
        on(models["classes"].classify, "cells"),
        "Pixel forest",
        lambda i: (peer_classify, models["classes' peer"], i.cells),
    )
    vee = np.pad(np.eye(40, dtype=bool), 9)
    sketches = sedge.SketchFeatures(random_state=0).fit(
        [vee, vee[::-1], vee | vee[::-1]]
    )
    yield Row(
        "`SketchFeatures.transform`",
        lambda i: (sketches.transform, [i.membranes]),
        "scikit-image's `hog`",
        on(feature.hog, "membranes"),
    )
    for ours, theirs, answer in [
        (sedge.StructuredForestClassifier, RandomForestClassifier, np.rint),
        (sedge.StructuredForestRegressor, RandomForestRegressor, np.asarray),
    ]:

        def job(forest, answer=answer):
            def fit_and_predict(table, shares):
                return (
                    forest(10, random_state=0).fit(table, answer(shares)).predict(table)
                )

            return lambda i: (fit_and_predict, *i.table)

        yield Row(f"`{ours.__name__}`", job(ours), "scikit-learn", job(theirs))


def curve_rows():
    def skeleton(mask):
        return morphology.skeletonize(mask), ndimage.distance_transform_edt(mask)

    def measure_with_skimage(labels):
        names = "label area centroid equivalent_diameter_area bbox perimeter_crofton"
        names += " axis_major_length axis_minor_length"
        return measure.regionprops_table(labels, properties=names.split())

    segments = cv2.createLineSegmentDetector().detect
    return [
        row(curves.meaningful_boundaries, lambda i: [i.image]),
        row(curves.meaningful_edgelets, lambda i: [i.image]),
        row(curves.line_segments, lambda i: [i.cells], "OpenCV", on(segments, "cells")),
        row(curves.link_edges, lambda i: [i.thin]),
        row(
            curves.trace_lines,
            lambda i: [i.membranes],
            "A skeleton and distances",
            on(skeleton, "membranes"),
        ),
        row(
            segmentation.measure_objects,
            lambda i: [i.objects],
            "`regionprops_table`",
            on(measure_with_skimage, "objects"),
        ),
    ]


def score_rows():
    def score_with_skimage(*pair):
        skimage_metrics.adapted_rand_error(*pair)
        skimage_metrics.variation_of_information(*pair, ignore_labels=[0])

    def score_classes(labels, thin):
        return metrics.semantic_boundary_scores(
            [1 + labels % 2], [np.stack([thin] * 2)], classes=[1, 2]
        )

    shipped = sedge.load_pretrained()
    search = GridSearchCV(sedge.Prefit(shipped), {"detector__sharpen": [0, 2]}, cv=2)
    return [
        row(metrics.boundary_scores, lambda i: [[i.labels], [i.thin]]),
        row(metrics.match_boundaries, lambda i: [i.labels, i.thin]),
        Row(
            "`semantic_boundary_scores`, 2 classes", on(score_classes, "labels", "thin")
        ),
        row(
            metrics.compare, lambda i: [[i.labels], {"a": [i.thin], "b": [i.thin / 2]}]
        ),
        row(metrics.crispness, lambda i: [i.edges]),
        row(metrics.region_scores, lambda i: [[i.labels], [i.ucm]]),
        row(metrics.superpixel_scores, lambda i: [[i.labels], [i.objects]]),
        row(
            metrics.object_scores,
            lambda i: [i.objects, i.shifted],
            "scikit-image's Rand and VI",
            on(score_with_skimage, "objects", "shifted"),
        ),
        Row("`score`", lambda i: (shipped.score, [i.image], [i.labels])),
        Row(
            "Grid search, 2 × 2 scores",
            lambda i: (clone(search).fit, [i.image] * 2, [i.labels] * 2),
        ),
    ]


def file_rows():
    def read_with_opencv(path):
        capture = cv2.VideoCapture(path, cv2.CAP_FFMPEG)
        while capture.read()[0]:
            pass

    def write_video(path, frames, source):
        io.write_video(path, frames, like=source)

    def write_map_with_opencv(path, edges):
        cv2.imwrite(path, cv2.convertScaleAbs(edges, alpha=255))

    def columns(inputs):
        return segmentation.measure_objects(inputs.objects)

    def unchanged(name):
        return "OpenCV", lambda i: (cv2.imread, i.file(name), cv2.IMREAD_UNCHANGED)

    return [
        row(io.read_raster, lambda i: [i.file("image")], *unchanged("image")),
        row(io.read_labels, lambda i: [i.file("objects")], *unchanged("objects")),
        row(io.read_objects, lambda i: [i.file("objects")], *unchanged("objects")),
        row(io.read_class_map, lambda i: [i.file("labels")], *unchanged("labels")),
        row(
            io.write_edge_map,
            lambda i: [i.new_path("png"), i.edges],
            "OpenCV",
            lambda i: (write_map_with_opencv, i.new_path("png"), i.edges),
        ),
        row(
            io.read_volume,
            lambda i: [i.stack_file],
            "tifffile",
            on(tifffile.imread, "stack_file"),
        ),
        row(
            io.write_volume,
            lambda i: [i.new_path("tif"), i.stack],
            "tifffile",
            lambda i: (
                lambda *a: tifffile.imwrite(*a, compression="zlib"),
                i.new_path("tif"),
                i.stack,
            ),
        ),
        Row(
            "`read_video`",
            on(lambda path: list(io.read_video(path)), "clip"),
            "OpenCV",
            on(read_with_opencv, "clip"),
        ),
        row(
            write_video,
            lambda i: [i.new_path("mp4"), i.frames, io.read_video(i.clip)],
            "OpenCV",
            lambda i: (write_with_opencv, i.new_path("mp4"), i.frames),
        ),
        row(
            io.write_polygons,
            lambda i: [i.new_path("gpkg"), i.objects],
            "rasterio and shapely",
            lambda i: (write_with_rasterio, i.new_path("gpkg"), i.objects),
        ),
        row(
            io.write_lines,
            lambda i: [i.new_path("gpkg"), curves.trace_lines(i.membranes)],
        ),
        row(
            io.write_table,
            lambda i: [i.new_path("csv"), columns(i)],
            "pandas",
            lambda i: (pd.DataFrame(columns(i)).to_csv, i.new_path("csv")),
        ),
    ]


def command_rows(models):
    def run(*words):
        with contextlib.redirect_stdout(StringIO()):
            assert run_command([*map(str, words), "--quiet", "--jobs", "1"]) == 0

    def classify(inputs):
        sedge.save(models["classes"], path := inputs.new_path("npz"))
        return [inputs.file("cells"), "-m", path, "-o", inputs.new_path("png")]

    words = {
        "detect": lambda i: [i.file("image"), "-o", i.new_path("png")],
        "segment": lambda i: [i.file("image"), "-o", i.new_path("png")],
        "trace": lambda i: [i.file("membranes"), "-o", i.new_path("csv")],
        "classify": classify,
        "evaluate": lambda i: [
            Path(i.file(name)).parent for name in ("thin", "labels")
        ],
    }
    for name, given in words.items():
        yield Row(f"`sedge {name}`", lambda i, n=name, g=given: (run, n, *g(i)))


def list_rows(detectors, models, opencv_model):
    opencv = opencv_detector(opencv_model)
    return [
        *detection_rows(detectors, opencv),
        *map_rows(opencv),
        *region_rows(opencv_model),
        *learning_rows(models),
        *curve_rows(),
        *score_rows(),
        *file_rows(),
        *command_rows(models),
    ]
