"""What geographic tools declare about an image in files beside it."""

from __future__ import annotations

import re
from pathlib import Path
from xml.etree import ElementTree

from sedge._checks._raster import Georeference
from sedge.io._calibration import georeference_of
from sedge.io._picture import Picture


class Sidecars:
    """GDAL's NAME.aux.xml and NAME.msk, and a world file such as NAME.tfw.

    They hold what the image's format cannot, or what was set on a read-only file.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        notes = Path(f"{path}.aux.xml")
        try:
            self._notes = ElementTree.parse(notes) if notes.is_file() else None
        except ElementTree.ParseError as error:
            raise ValueError(f"{notes.name} beside it is damaged ({error})") from None

    def find_files(self) -> tuple[Path, ...]:
        """Return those that exist."""
        paths = [Path(f"{self._path}.aux.xml"), Path(f"{self._path}.msk")]
        found = [path for path in paths if path.is_file()]
        world_file = self._find_world_file()
        return (*found, world_file) if world_file else tuple(found)

    def georeference(self) -> Georeference | None:
        """Return the place of the image, with its EPSG code if one is given."""
        if text := self._note("GeoTransform"):
            c, a, b, f, d, e = map(float, text.split(","))
        elif world_file := self._find_world_file():
            numbers = world_file.read_text("utf-8-sig").replace(",", ".").split()
            try:
                a, d, b, e, x, y = map(float, numbers[:6])
            except ValueError:
                raise ValueError(
                    f"its world file {world_file.name} does not hold six numbers"
                ) from None
            # A world file gives the centre of the first pixel.
            c, f = x - (a + b) / 2, y - (d + e) / 2
        else:
            return None
        system = self._note("SRS") or ""
        code = re.search(r'(?:AUTHORITY|ID)\["EPSG", *"?(\d+)"?\]\]\s*$', system)
        return georeference_of(
            (a, b, c, d, e, f), code and int(code[1]), system.startswith("GEOG")
        )

    def mark_missing(self, picture: Picture) -> Picture:
        """Add the pixels that a no-data value or a mask leaves out."""
        if text := self._note("PAMRasterBand/NoDataValue"):
            picture = picture.with_nodata(float(text))
        mask = Path(f"{self._path}.msk")
        if mask.is_file():
            import tifffile

            with tifffile.TiffFile(mask) as tiff:
                first = tiff.pages.first
                if first.shape != picture.pixels.shape[:2]:
                    raise ValueError(f"its mask {mask.name} is of another size")
                picture = picture.with_missing(first.asarray() == 0)
        return picture

    def _note(self, element: str) -> str | None:
        return None if self._notes is None else self._notes.findtext(element)

    def _find_world_file(self) -> Path | None:
        suffix = self._path.suffix
        letter = "W" if suffix.isupper() else "w"
        for ending in (suffix[:2] + suffix[-1:] + letter, suffix + letter, ".wld"):
            if suffix and self._path.with_suffix(ending).is_file():
                return self._path.with_suffix(ending)
        return None
