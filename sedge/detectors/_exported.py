"""What a detector of your own may need from the layers below."""

from sedge._checks._limits import SizeLimit
from sedge._runtime._buffers import Buffers
from sedge._runtime._windows import Footprint

__all__ = ["Buffers", "Footprint", "SizeLimit"]
