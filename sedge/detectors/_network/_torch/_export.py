"""Turning an architecture into an ONNX graph that names its weights but holds none."""

import io
import json
import warnings

import onnx
import torch

from sedge.detectors._network._catalogue import Architecture
from sedge.detectors._network._torch._networks import build_network

# The first with GELU as one operator.
_OPSET = 20


def export_graph(architecture: Architecture) -> tuple[bytes, str]:
    """Return the graph, and the shapes of its weights as JSON."""
    network = build_network(architecture.name).eval()
    shapes: dict[str, list[int]] = {}
    for name, tensor in network.state_dict().items():
        if tensor.is_floating_point():
            # The exporter would merge weights that happen to be equal.
            tensor.fill_(len(shapes) + 1)
            shapes[name] = list(tensor.shape)
    file = io.BytesIO()
    sides = {2: "height", 3: "width"}
    with warnings.catch_warnings(), torch.no_grad():
        # The tracing exporter is deprecated, but it alone keeps the weights as inputs.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network,
            (torch.zeros(1, 3, 2 * architecture.period, 3 * architecture.period),),
            file,
            dynamo=False,
            export_params=False,
            do_constant_folding=False,
            opset_version=_OPSET,
            input_names=["image"],
            output_names=["maps"],
            dynamic_axes={"image": sides, "maps": sides},
        )
    model = onnx.load_from_string(file.getvalue())

    # As inputs, the weights could change between runs. As constants that are supplied
    # on loading, ONNX Runtime may fold and reorder them.
    del model.graph.input[1:]
    # It refuses one that nothing reads, such as those after a trunk's last tap.
    read = {name for node in model.graph.node for name in node.input}
    shapes = {name: shape for name, shape in shapes.items() if name in read}
    for name, shape in shapes.items():
        weight = model.graph.initializer.add(name=name, dims=shape)
        weight.data_type = onnx.TensorProto.FLOAT
        weight.data_location = onnx.TensorProto.EXTERNAL
        weight.external_data.add(key="location", value="supplied-on-loading")
    # The exporter names each value by its module's path, which doubles the file.
    inner = (
        name for node in model.graph.node for name in node.output if name != "maps"
    )
    numbers = {name: str(index) for index, name in enumerate(inner)}
    for node in model.graph.node:
        node.input[:] = [numbers.get(name, name) for name in node.input]
        node.output[:] = [numbers.get(name, name) for name in node.output]
        node.ClearField("name")
        node.ClearField("doc_string")
    return model.SerializeToString(), json.dumps(shapes)
