"""Runs a `.tflite` graph on whichever interpreter this platform has."""

import importlib
import importlib.util
import threading
from functools import cache
from typing import Any

from numpy.typing import NDArray

from leafid.errors import LeafidError
from leafid.messages import native_log_hidden

# LiteRT has no build for 32-bit Arm or Termux, where its predecessor still has one.
_RUNTIMES = ("ai_edge_litert", "tflite_runtime")
_MOST_REASON_WORDS = 12


@cache
def runtime_name() -> str:
    """The import name of the interpreter package in use."""
    for name in _RUNTIMES:
        if importlib.util.find_spec(name):
            return name
    raise LeafidError("no TFLite interpreter is installed: pip install ai-edge-litert (32-bit Arm: tflite-runtime)")


class UnsupportedGraph(LeafidError):
    """The interpreter lacks an operator, or its version."""


class Network:
    """A graph from a picture, and perhaps further inputs, to one output. Threads that share it take turns."""

    def __init__(self, content: bytes, threads: int = 1) -> None:
        module = importlib.import_module(f"{runtime_name()}.interpreter")
        try:
            with native_log_hidden():
                self._interpreter = module.Interpreter(model_content=content, num_threads=threads)
                self._interpreter.allocate_tensors()
        except (ValueError, RuntimeError) as error:
            reason = " ".join(str(error).split()[:_MOST_REASON_WORDS])
            raise UnsupportedGraph(f"{runtime_name()} cannot load the model ({reason}): upgrade it") from error
        given, (returned,) = self._interpreter.get_input_details(), self._interpreter.get_output_details()
        self.side, self.outputs = int(given[0]["shape"][1]), int(returned["shape"][-1])
        self._inputs, self._output = [each["index"] for each in given], returned["index"]
        self._lock = threading.Lock()

    def __call__(self, *inputs: NDArray[Any]) -> NDArray[Any]:
        """The output for one `side` x `side` x 3 uint8 picture. Neither has a batch axis."""
        with self._lock:
            for index, given in zip(self._inputs, inputs, strict=True):
                self._interpreter.set_tensor(index, given[None])
            self._interpreter.invoke()
            output: NDArray[Any] = self._interpreter.get_tensor(self._output)[0]
        return output
