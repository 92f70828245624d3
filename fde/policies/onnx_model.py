"""Runs a user's ONNX model on many rows, whatever batch size it was exported with."""

import math
import os
from typing import Any

import numpy as np
import onnx

from fde.arrays import Array, blocks
from fde.errors import FdeError, listing
from fde.policies import onnx_graph
from fde.policies.binding import refuse

# Read when the runtime is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

PROBE_ROWS = 64
PROBE_DRAWS = 256


def open_session(model: onnx.ModelProto) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    except Exception as error:  # The runtime's errors share no narrower base.
        raise refuse(f"The ONNX model does not load: {str(error)[:300]}") from None


def choose_output(session: Any, name: str | None) -> str:
    names: list[str] = [output.name for output in session.get_outputs()]
    # Stable-Baselines3's recipe gives the action, then the value and the log-probability, all unnamed.
    if name is None and len(names) == 3 and [value.name for value in session.get_inputs()] == ["input"]:
        name = names[0] if all(other.isdigit() for other in names[1:]) else None
    if name not in names and (name is not None or len(names) != 1):
        raise refuse(f"The model's outputs are {listing(names)}. Pick one in output_name.")
    return name or names[0]


class OnnxModel:
    """Maps (rows, columns) to (rows, outputs). Several inputs share the columns in order."""

    def __init__(self, file: bytes, output_name: str | None, examples: Array) -> None:
        model = onnx_graph.parse(file)
        self.samples = onnx_graph.seed_random_nodes(model)
        self._model, self._session = model, open_session(model)
        self.output_name = choose_output(self._session, output_name)
        self._read_inputs(examples.shape[1])
        probe = examples[np.linspace(0, len(examples) - 1, PROBE_ROWS).astype(int)]
        expected = self._row_by_row(probe)
        self.width = expected.shape[1]
        # Even a free batch axis is checked: a model may mix its rows, as batch statistics do.
        self.takes_batches = self._has_batch_axis and any(
            self._try_batches(probe, expected, behind_ones) for behind_ones in (False, True)
        )

    def _read_inputs(self, columns: int) -> None:
        inputs = self._session.get_inputs()
        shapes = [list(value.shape) for value in inputs]
        # A lone vector as long as the state is one state, not a batch.
        self._has_batch_axis = bool(shapes) and all(shapes) and (shapes != [[columns]] or columns == 1)
        batch = shapes[0][0] if self._has_batch_axis else 1
        self._batch = batch if isinstance(batch, int) else 1
        shapes = [shape[self._has_batch_axis :] for shape in shapes]
        self._shapes = [[size if isinstance(size, int) else columns for size in shape] for shape in shapes]
        sizes = [math.prod(shape) for shape in self._shapes]
        if sum(sizes) != columns:
            raise refuse(
                f"The model takes {sum(sizes)} numbers for each state, but is given {columns} "
                "columns. Name the right ones in inputs.",
                "wrong_shape",
            )
        self._splits = np.cumsum(sizes)[:-1]
        types = {value.name: value.type.tensor_type.elem_type for value in self._model.graph.input}
        if not all(types[value.name] for value in inputs):
            raise refuse("The model's inputs must be tensors.")
        self._types = {v.name: onnx.helper.tensor_dtype_to_np_dtype(types[v.name]) for v in inputs}

    def _run(self, session: Any, rows: Array) -> Array:
        lead = [len(rows)] * self._has_batch_axis
        parts = zip(self._types.items(), np.split(rows, self._splits, axis=1), self._shapes, strict=True)
        feed = {name: part.astype(dtype).reshape(lead + shape) for (name, dtype), part, shape in parts}
        try:
            output = session.run([self.output_name], feed)[0]
            return np.asarray(output, dtype=float).reshape(len(rows), -1)
        except Exception as error:
            raise refuse(f"The ONNX model gives no numbers for these states: {str(error)[:300]}") from None

    def _row_by_row(self, rows: Array) -> Array:
        return np.stack([self._run(self._session, np.tile(row, (self._batch, 1)))[0] for row in rows])

    def _try_batches(self, probe: Array, expected: Array, behind_ones: bool) -> bool:
        freed = onnx_graph.with_free_batch(self._model, self._batch, behind_ones)
        try:
            session = open_session(freed)
            if self.samples:
                agrees = self._draws_agree(session, probe[:: PROBE_ROWS // 8])
            else:
                actual, scale = self._run(session, probe), np.abs(expected[np.isfinite(expected)])
                tolerance = 1e-5 * scale.max(initial=0)
                agrees = actual.shape == expected.shape and np.allclose(actual, expected, 1e-4, tolerance)
        except FdeError:
            return False
        if agrees:
            self._model, self._session = freed, session
        return agrees

    def _draws_agree(self, session: Any, probe: Array) -> bool:
        rows = np.repeat(probe, PROBE_DRAWS, axis=0)
        one, many = (
            draws.reshape(len(probe), PROBE_DRAWS, -1)
            for draws in (self._row_by_row(rows), self._run(session, rows))
        )
        if one.shape != many.shape:
            return False
        error = np.sqrt((one.var(1) + many.var(1)) / PROBE_DRAWS) + 1e-5 * np.abs(one).max()
        # One draw shared by the whole batch would leave no spread.
        spreads_agree = many.var(1).sum() >= one.var(1).sum() / 2
        return bool(spreads_agree and (np.abs(one.mean(1) - many.mean(1)) <= 6 * error).all())

    def restart(self) -> None:
        """Starts the model's random numbers again, so that an answer does not depend on the last."""
        if self.samples:
            self._session = open_session(self._model)

    def __call__(self, rows: Array) -> Array:
        if not len(rows):
            return np.empty((0, self.width))
        if not self.takes_batches:
            return self._row_by_row(rows)
        parts = blocks(len(rows), max(rows.shape[1], 256), cells=2**19)
        return np.concatenate([self._run(self._session, rows[part]) for part in parts])
