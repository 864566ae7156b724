"""PNG, JPEG and the other everyday formats."""

from __future__ import annotations

import threading
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageFile, UnidentifiedImageError

from sedge.io._picture import Decoder, Picture, cmyk_to_rgb, valid_orientation

# Naming the formats keeps files away from Pillow's other plugins, such as Ghostscript.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "JPEG2000")
_ORIENTATION_TAG = 0x0112
_size_limit_lock = threading.Lock()


class PillowDecoder(Decoder):
    """Decode with Pillow, and with imagecodecs where Pillow would drop bits."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._image = image = _open_any_size(file)
        # The further frames of a camera's JPEG are previews and gain maps.
        n_pages = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
        self.shapes = [(image.height, image.width, len(image.getbands()))] * n_pages
        # The PNG plugin's own `getexif` would decode the pixels.
        self.orientation = valid_orientation(
            Image.Image.getexif(image).get(_ORIENTATION_TAG)
        )
        self._is_16_bit_png = image.format == "PNG" and "16" in str(image.tile[0][3])

    def decode(self, page: int) -> Picture:
        image = self._image
        if self._is_16_bit_png and len(self.shapes) == 1:
            import imagecodecs

            self._file.seek(0)
            return _split_alpha(imagecodecs.png_decode(self._file.read()))
        if image.format == "JPEG2000" and image.mode in ("LA", "RGB", "RGBA"):
            import imagecodecs

            self._file.seek(0)
            return _split_alpha(imagecodecs.jpeg2k_decode(self._file.read()))
        image.seek(page)
        if image.mode == "P":
            palette = np.array(image.getpalette("RGB"), np.uint8).reshape(-1, 3)
            alpha = (
                np.array(image.convert("RGBA"))[..., 3]
                if image.has_transparency_data
                else None
            )
            return Picture(np.array(image)[..., None], alpha, palette)
        is_lossy = image.format in ("JPEG", "MPO")
        if image.mode == "CMYK":
            return Picture(cmyk_to_rgb(np.asarray(image)), is_lossy=is_lossy)
        if "transparency" in image.info and image.mode in ("1", "L", "RGB"):
            return _split_alpha(
                np.array(image.convert("RGBA" if image.mode == "RGB" else "LA"))
            )
        pixels = np.array(image.convert("L") if image.mode == "1" else image)
        if image.mode == "I":  # how Pillow holds a 16-bit PGM
            pixels = pixels.astype(np.uint16)
        return _split_alpha(pixels, is_lossy)


def _split_alpha(pixels: np.ndarray, is_lossy: bool = False) -> Picture:
    pixels = np.atleast_3d(pixels)
    if pixels.shape[2] in (2, 4):
        return Picture(pixels[..., :-1], pixels[..., -1])
    return Picture(pixels, is_lossy=is_lossy)


def _open_any_size(file: BinaryIO) -> ImageFile.ImageFile:
    """Open a file past Pillow's global size limit, as `max_pixels` takes its place."""
    with _size_limit_lock:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return Image.open(file, formats=_FORMATS)
        except UnidentifiedImageError:
            raise ValueError(
                "it is damaged, or is not PNG, JPEG, TIFF, BMP, GIF, PNM, WebP, JPEG "
                "2000, .npy or .mat"
            ) from None
        finally:
            Image.MAX_IMAGE_PIXELS = limit
