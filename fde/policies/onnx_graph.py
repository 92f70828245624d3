"""Checks and edits an ONNX graph before it runs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError, Message
from onnx import numpy_helper

from fde.policies.binding import refuse
from fde.readers.pickles import refuse_pickle

RANDOM_OPERATORS = {
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
}


def _parts(message: Message) -> Iterator[Any]:
    """The message and all within it: subgraphs, attributes and functions too."""
    yield message
    for field, value in message.ListFields():
        if field.message_type is not None:
            for part in [value] if isinstance(value, Message) else value:
                yield from _parts(part)


def parse(file: bytes) -> onnx.ModelProto:
    if file.startswith((b"\x80", b"PK")):
        refuse_pickle("The model", "Export it to ONNX, as with torch.onnx.export or save_policy.")
    try:
        model = onnx.load_model_from_string(file)
    except DecodeError:
        raise refuse("The file is not an ONNX model, or was cut short.", "unreadable_file") from None
    for part in _parts(model):
        if isinstance(part, onnx.TensorProto) and (part.external_data or part.data_location):
            raise refuse("The model keeps its weights in another file. Export it with external_data=False.")
    return model


def seed_random_nodes(model: onnx.ModelProto) -> bool:
    """Makes a model that samples repeatable. Returns whether it samples."""
    nodes = [p for p in _parts(model) if isinstance(p, onnx.NodeProto) and p.op_type in RANDOM_OPERATORS]
    for seed, node in enumerate(nodes, start=1):
        _set_attribute(node, "seed", float(seed * 7919))
    return bool(nodes)


def _set_attribute(node: onnx.NodeProto, name: str, value: float | None) -> None:
    kept = [attribute for attribute in node.attribute if attribute.name != name]
    del node.attribute[:]
    node.attribute.extend(kept + ([] if value is None else [onnx.helper.make_attribute(name, value)]))


def with_free_batch(model: onnx.ModelProto, batch: int, behind_ones: bool) -> onnx.ModelProto:
    """A copy that may take any number of rows. Whether it still acts alike has to be checked.

    In a fixed shape such as [1, 1, 2], the batch is the first 1 or, with `behind_ones`, the last.
    """
    freed = onnx.ModelProto()
    freed.CopyFrom(model)
    graph = freed.graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for value in graph.input:
        if value.name not in constants and value.type.tensor_type.shape.dim:
            value.type.tensor_type.shape.dim[0].dim_param = "rows"
    for value in graph.output:
        if value.type.HasField("tensor_type"):
            value.type.tensor_type.ClearField("shape")
    del graph.value_info[:]

    constants |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    for node in graph.node:
        if node.op_type == "Reshape" and node.input[-1] in constants and constants[node.input[-1]].dims:
            shape = numpy_helper.to_array(constants[node.input[-1]]).copy()
            if len(shape) and shape[0] == batch:
                # In a shape, 0 keeps the input's size and -1 takes what is left.
                place = int(np.cumprod(shape[1:-1] == batch).sum()) if behind_ones else 0
                shape[place] = 0 if -1 in shape else -1
                node.input[-1] = f"{node.output[0]}/free_shape"
                graph.initializer.append(numpy_helper.from_array(shape.astype(np.int64), node.input[-1]))
                _set_attribute(node, "allowzero", None)
    return freed
