"""Write the ONNX graphs that sedge ships, after a change to an architecture.

python tools/export_networks.py [NAME ...]

It needs the train extra and onnx. A graph holds no weights, and the JSON file beside it
lists those that it reads.
"""

import argparse

from sedge.detectors._network._catalogue import ARCHITECTURES
from sedge.detectors._network._torch._export import export_graph


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(ARCHITECTURES))
    for name in parser.parse_args().names:
        architecture = ARCHITECTURES[name]
        graph, shapes = export_graph(architecture)
        architecture.graph.write_bytes(graph)
        architecture.graph.with_suffix(".json").write_text(shapes + "\n")


if __name__ == "__main__":
    main()
