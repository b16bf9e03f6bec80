"""Runs a `.tflite` graph on whichever interpreter this platform has."""

import importlib
import importlib.util
from functools import cache
from typing import Any

from numpy.typing import NDArray

from leafid.errors import LeafidError
from leafid.messages import native_log_hidden

# LiteRT has no build for 32-bit Arm or Termux, where its predecessor still has one.
_RUNTIMES = ("ai_edge_litert", "tflite_runtime")


@cache
def runtime_name() -> str:
    """The import name of the interpreter package in use."""
    for name in _RUNTIMES:
        if importlib.util.find_spec(name):
            return name
    raise LeafidError("no TFLite interpreter is installed: pip install ai-edge-litert (32-bit Arm: tflite-runtime)")


class Network:
    """A graph with one input and one output. Use one for each thread."""

    def __init__(self, content: bytes, threads: int = 1) -> None:
        module = importlib.import_module(f"{runtime_name()}.interpreter")
        self._interpreter = module.Interpreter(model_content=content, num_threads=threads)
        with native_log_hidden():
            self._interpreter.allocate_tensors()
        (given,), (returned,) = self._interpreter.get_input_details(), self._interpreter.get_output_details()
        self.side = int(given["shape"][1])
        self._input, self._output = given["index"], returned["index"]

    def __call__(self, picture: NDArray[Any]) -> NDArray[Any]:
        """The output for one `side` x `side` x 3 uint8 picture, without the batch axis."""
        self._interpreter.set_tensor(self._input, picture[None])
        self._interpreter.invoke()
        output: NDArray[Any] = self._interpreter.get_tensor(self._output)[0]
        return output
