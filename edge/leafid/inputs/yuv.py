"""Android camera frames, taken as they come."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from leafid.errors import LeafidError
from leafid.inputs.frames import Box, Frame, Pixels, Point, crop

Buffer = bytes | bytearray | memoryview | NDArray[Any]

# The locator's thumbnail needs all of its colour.
_LEAST_CHROMA_SIDE = 64
_LUMA_GAIN, _CHROMA_GAIN = 255 / 219, 255 / 224
_TO_FULL_RANGE = np.column_stack(
    [np.diag([_LUMA_GAIN, _CHROMA_GAIN, _CHROMA_GAIN]), (-16 * _LUMA_GAIN, *[128 * (1 - _CHROMA_GAIN)] * 2)]
)


def _bytes_of(name: str, buffer: Buffer) -> NDArray[np.uint8]:
    try:
        if memoryview(buffer).itemsize == 1:
            return np.frombuffer(buffer, np.uint8)
    except (TypeError, ValueError, BufferError):
        pass
    raise LeafidError(f"{name} must be bytes or a contiguous uint8 array; this {type(buffer).__name__} is neither")


def _plane(name: str, buffer: Buffer, width: int, height: int, row_stride: int, pixel_stride: int) -> NDArray[Any]:
    """A view of one plane with the wanted samples in channel 0, so that no frame-sized copy is made."""
    if pixel_stride not in (1, 2) or row_stride < (width - 1) * pixel_stride + 1:
        raise LeafidError(f"{name} plane: strides of {row_stride} and {pixel_stride} cannot hold rows of {width}")
    # Android does not pad the last row, nor even its last pixel.
    needed = (height - 1) * row_stride + (width - 1) * pixel_stride + 1
    data = _bytes_of(f"the {name} plane", buffer)
    if data.size < needed:
        raise LeafidError(f"{name} plane has {data.size} bytes, but its size and strides need {needed}")
    # An interleaved plane's last column has no neighbour to make a whole pixel; the edge is repeated instead.
    return np.ndarray(
        (height, width - pixel_stride + 1, pixel_stride), np.uint8, data, 0, (row_stride, pixel_stride, 1)
    )


class YuvFrame(Frame):
    """A `YUV_420_888` image. Pass it to `Identifier.identify`; the box comes back in the upright frame's pixels.

    `rotation` is the clockwise turn that makes the image upright: CameraX's `rotationDegrees`.
    Cameras use the full range of BT.601; video decoders mostly do not, so give them `full_range=False`.
    """

    def __init__(
        self,
        y: Buffer,
        u: Buffer,
        v: Buffer,
        width: int,
        height: int,
        *,
        y_row_stride: int,
        uv_row_stride: int,
        uv_pixel_stride: int,
        rotation: int = 0,
        full_range: bool = True,
    ) -> None:
        if rotation not in (0, 90, 180, 270):
            raise LeafidError(f"rotation is {rotation}; it must be 0, 90, 180 or 270")
        if min(width, height) < 4 or width % 2 or height % 2:
            raise LeafidError(f"a YUV frame's sides must be even and at least 4; these are {width} x {height}")
        self._luma = _plane("Y", y, width, height, y_row_stride, 1)
        v_plane, u_plane = (
            _plane(name, buffer, width // 2, height // 2, uv_row_stride, uv_pixel_stride)
            for name, buffer in (("V", v), ("U", u))
        )
        # In NV21 each U follows its V in memory, so one pass over the V plane crops both.
        paired = uv_pixel_stride == 2 and u_plane.ctypes.data == v_plane.ctypes.data + 1
        self._chroma, self._channels = ([v_plane], 2) if paired else ([v_plane, u_plane], 1)
        self._turns, self._full_range = rotation // 90, full_range
        self.size = (height, width) if self._turns % 2 else (width, height)

    @classmethod
    def from_nv21(
        cls, data: Buffer, width: int, height: int, *, rotation: int = 0, full_range: bool = True
    ) -> "YuvFrame":
        """An NV21 buffer: the Y plane, then V and U interleaved."""
        flat, area = _bytes_of("an NV21 frame", data), width * height
        if flat.size != area * 3 // 2:
            raise LeafidError(f"an NV21 frame of {width} x {height} has {area * 3 // 2} bytes, not {flat.size}")
        strides = {"y_row_stride": width, "uv_row_stride": width, "uv_pixel_stride": 2}
        return cls(
            flat, flat[area + 1 :], flat[area:], width, height, rotation=rotation, full_range=full_range, **strides
        )

    def crop(self, box: Box | None, side: int) -> Pixels:
        on_sensor = self._unturned(box or Box.whole(*self.size))
        halved = on_sensor.scaled(0.5, 0.5)
        # Chroma has half the detail, and OpenCV warps an interleaved plane slowly.
        coarse = [crop(plane, halved, max(side // 2, _LEAST_CHROMA_SIDE)) for plane in self._chroma]
        chroma = [cv2.resize(part, (side, side)) for each in coarse for part in cv2.split(each)[: self._channels]]
        ycrcb = cv2.merge([crop(self._luma, on_sensor, side), *chroma])
        if not self._full_range:
            ycrcb = cv2.transform(ycrcb, _TO_FULL_RANGE)
        return cv2.cvtColor(ycrcb, cv2.COLOR_YCrCb2RGB)

    def _unturned(self, box: Box) -> Box:
        def back(vector: Point) -> Point:
            return vector[1], -vector[0]

        width, height = self.size
        for _ in range(self._turns):
            box = Box((box.centre[1], width - box.centre[0]), back(box.right), back(box.down))
            width, height = height, width
        return box
