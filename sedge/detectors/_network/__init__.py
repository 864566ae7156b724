"""Edge detectors that are neural networks: fitted by PyTorch, run by ONNX Runtime."""

from sedge.detectors._network._detector import NetworkEdgeDetector
from sedge.detectors._network._hed import HEDDetector

__all__ = ["HEDDetector", "NetworkEdgeDetector"]
