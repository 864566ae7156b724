"""The images, maps, files and fitted models on which the interfaces are timed."""

import tempfile
from functools import cached_property
from pathlib import Path

import numpy as np
from bench_objects import PixelForest, isbi
from bench_pixel_classifier import peer_features
from PIL import Image
from skimage import measure
from sklearn.ensemble import RandomForestClassifier

import sedge
from sedge import io, segmentation

N_FRAMES = 8


def mosaic(tiles, shape):
    """Lay pictures side by side, so that a large one has as much detail per pixel."""
    height, width = tiles[0].shape[:2]
    n_rows, n_columns = -(-shape[0] // height), -(-shape[1] // width)
    rows = [
        np.hstack([tiles[(r * n_columns + c) % len(tiles)] for c in range(n_columns)])
        for r in range(n_rows)
    ]
    whole = np.vstack(rows)
    top, left = (whole.shape[0] - shape[0]) // 2, (whole.shape[1] - shape[1]) // 2
    return whole[top : top + shape[0], left : left + shape[1]].copy()


def enlarge(array, shape):
    return np.array(Image.fromarray(array).resize(shape[::-1], Image.NEAREST))


def fit_models(data):
    """Fit what has no shipped model, and its peers, on part of one micrograph."""
    (cells,), (truth,) = isbi(data, [0])
    cells, truth = cells[:256, :256], truth.crop(slice(256), slice(256))
    classes = 1 + (truth.labels > 0)
    table = peer_features(cells)[::3, ::3]
    return {
        "objects": segmentation.ObjectSegmenter(random_state=0).fit([cells], [truth]),
        "objects' peer": PixelForest(has_background=False).fit([cells], [truth]),
        "classes": sedge.PixelClassifier(random_state=0).fit([cells], [classes]),
        "classes' peer": RandomForestClassifier(50, max_depth=10, random_state=0).fit(
            table.reshape(-1, table.shape[-1]), classes[::3, ::3].ravel()
        ),
    }


class Inputs:
    """A picture, a micrograph of its size, and what follows from them when needed."""

    def __init__(self, image, labels, cells, is_cell, folder):
        self.image, self.labels = image, enlarge(labels, image.shape[:2])
        self.cells, self.membranes, self.folder = cells, ~is_cell, Path(folder)

    @cached_property
    def floats(self):
        return self.image / np.float32(255)

    @cached_property
    def edges(self):
        return sedge.load_pretrained().detect(self.image)

    @cached_property
    def thin(self):
        return sedge.non_max_suppression(self.edges, check_input=False)

    @cached_property
    def ucm(self):
        return segmentation.ultrametric_contour_map(self.edges)

    @cached_property
    def scribbles(self):
        marks = np.zeros(self.labels.shape, np.uint8)
        marks[5, 5:20], marks[len(marks) // 2, 30:45] = 1, 2
        return marks

    @cached_property
    def objects(self):
        return measure.label(~self.membranes).astype(np.uint16)

    @cached_property
    def shifted(self):
        return np.roll(self.objects, 2, axis=1)

    @cached_property
    def stack(self):
        """The micrograph's pixels as 16 slices, cut from it side by side."""
        height, width = len(self.cells) // 4, self.cells.shape[1] // 4
        parts = self.cells[: 4 * height, : 4 * width].reshape(4, height, 4, width)
        return parts.swapaxes(1, 2).reshape(16, height, width)

    @cached_property
    def table(self):
        """A row for each 4 x 4 pixels of the micrograph, and its share of membrane."""
        height, width = (size // 4 for size in self.cells.shape)

        def rows(image):
            blocks = image[: 4 * height, : 4 * width].reshape(height, 4, width, 4)
            return blocks.swapaxes(1, 2).reshape(-1, 16).astype(np.float32)

        return rows(self.cells), rows(self.membranes).mean(axis=1)

    @cached_property
    def frames(self):
        even = self.image[: len(self.image) // 2 * 2, : self.image.shape[1] // 2 * 2]
        return [np.roll(even, 2 * index, axis=1) for index in range(N_FRAMES)]

    @cached_property
    def clip(self):
        path = self.new_path("mp4")
        write_with_opencv(path, self.frames)
        return path

    def new_path(self, suffix):
        return str(Path(tempfile.mkdtemp(dir=self.folder), f"a.{suffix}"))

    def file(self, name):
        """Write one of the arrays into a folder of its own."""
        array = getattr(self, name)
        path = self.new_path("tif" if array.dtype.kind == "f" else "png")
        io.write_image(path, array)
        return path

    @cached_property
    def stack_file(self):
        io.write_volume(path := self.new_path("tif"), self.stack)
        return path


def write_with_opencv(path, frames):
    import cv2

    size = frames[0].shape[1::-1]
    writer = cv2.VideoWriter(path, cv2.VideoWriter_fourcc(*"mp4v"), 30, size)
    for frame in frames:
        writer.write(frame)
    writer.release()
