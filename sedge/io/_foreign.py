"""Name the files that are no images to sedge, with the way to export one."""

from __future__ import annotations

import re
import zipfile
from typing import BinaryIO

_VIDEO = (
    "a video, which sedge.io.read_video and `sedge detect` take; for other uses, "
    "export its frames, as with `ffmpeg -i FILE frames/%05d.png`"
)
_ROIS = (
    "ImageJ's ROIs, which are shapes and not pixels; in Fiji, fill them into a label "
    "image and save that as TIFF"
)
_ARRAYS = "save the one that you need with numpy.save or as TIFF"
_EXPORT = "export it as TIFF"
# A pattern for the start of a file, and what such a file is. The first match counts.
_KINDS = {
    rb".{4}ftypcrx |FUJIFILMCCD|IIRO|IIU\x00": f"a camera's raw file; {_EXPORT}",
    rb".{4}(ftyp|moov|mdat)|RIFF.{4}AVI |\x1aE\xdf\xa3|\x00\x00\x01[\xb3\xba]": _VIDEO,
    rb"0&\xb2u|FLV\x01": _VIDEO,
    rb"CDF[\x01\x02]": f"NetCDF, which holds many arrays; {_ARRAYS}",
    rb"Iout": _ROIS,
    rb"(\xef\xbb\xbf)?\s*[{\[]": (
        "JSON, which holds shapes and not pixels; labelme's and COCO's files are read "
        "as labels, and any other must be exported as a label image"
    ),
    rb"SQLite format 3\x00|\x00\x00\x27\x0a": (
        "a GeoPackage or a shapefile, which holds shapes and not pixels; those are "
        "read as labels, and a result to score must be written as .tif"
    ),
    rb"%PDF|%!PS|.*<svg": "a drawing in PDF, PostScript or SVG; export it as PNG",
    rb"(\xef\xbb\xbf)?\s*<": "XML or a web page, which holds no pixels",
    rb".{128}DICM": f"DICOM; {_EXPORT}",
    rb"ZISRAW|\xda\xce\xbe\x0a|p\x00\x00\x00.{4}\*": (
        "a microscope's own format; export it as OME-TIFF, as Bio-Formats does"
    ),
    rb"8BPS|gimp xcf": f"a layered painting; {_EXPORT} or PNG",
    rb"\xff\x0a|.{4}JXL ": f"JPEG XL; {_EXPORT} or PNG",
    rb"v/1\x01|#\?RADIANCE": f"OpenEXR or Radiance; {_EXPORT}",
    rb"PF\s|P7\s": f"PAM, or PFM in colour; {_EXPORT}",
    rb"SIMPLE  =|NRRD|.{344}n\+1\x00": f"FITS, NRRD or NIfTI; {_EXPORT} or .npy",
    rb"\x1f\x8b": "compressed with gzip; unpack it, and export NIfTI as TIFF or .npy",
    rb"# Created by Octave": "in Octave's text format; save it with the option '-v7'",
    rb"version https://git-lfs": "a Git LFS pointer; fetch it with `git lfs pull`",
}
# NIfTI's signature is the last to end.
_SIGNATURE_BYTES = 348


def describe_foreign(file: BinaryIO) -> str:
    """Say what a file is that no decoder takes, as the end of "Cannot read X: "."""
    file.seek(0)
    start = file.read(_SIGNATURE_BYTES)
    if start.startswith(b"PK\x03\x04"):
        return f"it is {_describe_archive(file)}"
    for pattern, kind in _KINDS.items():
        if re.match(pattern, start, re.DOTALL):
            return f"it is {kind}"
    return (
        "it is damaged, or is not PNG, JPEG, TIFF, BMP, GIF, PNM, WebP, AVIF, HEIC, "
        "JPEG 2000, .npy, .mat or HDF5"
    )


def _describe_archive(file: BinaryIO) -> str:
    with zipfile.ZipFile(file) as archive:
        names = archive.namelist()
    if any(name.endswith(".roi") for name in names):
        return f"an archive of {_ROIS}"
    if any(name.endswith(".npy") for name in names):
        return f"an .npz archive of arrays; {_ARRAYS}"
    return "a ZIP archive; unpack it first"
