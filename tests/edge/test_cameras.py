import base64
import json
import signal
import socket
import subprocess
import sys
import threading
import time
import tracemalloc
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.machinery import ModuleSpec
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest

from leafid import Identifier, LeafidError, SteadyIdentifier
from leafid.bench.machine import throttling
from leafid.cameras import open_source
from leafid.cameras.live import newest_frames
from leafid.cameras.streams import Stream
from leafid.inputs.frames import RgbFrame
from tests.helpers import assert_one_line_error, call, command_line, jpeg, name_of, new_leaf, wait_until


class Webcam(BaseHTTPRequestHandler):
    """Serves MJPEG behind a password. Each connection shows the next species; the first is dropped."""

    def do_GET(self):
        if self.headers["Authorization"] != "Basic " + base64.b64encode(b"me:s3cr@t").decode():
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            self.end_headers()
            return
        species, self.server.connections = self.server.connections, self.server.connections + 1
        picture = jpeg(new_leaf(species))
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        with suppress(ConnectionError):
            for _ in range(3000 if species else 60):
                self.wfile.write(
                    b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n" % (len(picture), picture)
                )
                time.sleep(0.01)

    def log_message(self, *_):
        pass


@pytest.fixture
def webcam():
    with ThreadingHTTPServer(("127.0.0.1", 0), Webcam) as server:
        server.connections = 0
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "closed pipe"])
def test_a_lost_stream_is_retried_and_the_camera_ends_cleanly(webcam, model, ending):
    line = command_line(
        "leafid", "camera", "--model", model, "--json", "--source", f"http://me:s3cr%40t@{webcam}/video"
    )
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as camera:
        labels = (json.loads(line)["label"] for line in islice(camera.stdout, 2000))
        assert name_of(0) in labels
        assert name_of(1) in labels
        camera.stdout.close() if ending == "closed pipe" else camera.send_signal(getattr(signal, ending))
        assert camera.wait(20) == 0
        assert camera.stderr.read() == f"Lost the stream at {webcam}; trying again\nthe stream at {webcam} is back\n"


def test_a_refused_stream_is_an_error_without_its_password(webcam, model):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for url in (
            f"http://me:hunter2@{webcam}/",
            f"rtsp://me:hunter2@127.0.0.1:{unused.getsockname()[1]}/?key=hunter2",
        ):
            finished = call("leafid", "camera", "--model", model, "--source", url)
            assert_one_line_error(finished, "gives no picture")
            assert "hunter2" not in finished.stderr


@pytest.mark.parametrize(
    "rest",
    ["me:hunter2@cam/v", "me:a@hunter2@cam", "me:hunter2/x@cam", "cam/pw=hunter2", "cam?pw=a@hunter2", "me:hunter2"],
)
def test_a_streams_name_never_holds_a_password(rest):
    assert "hunter2" not in Stream(f"http://{rest}").name


def test_a_usage_error_does_not_repeat_a_password():
    finished = call("leafid", "camera", "http://me:hunter2@127.0.0.1/")
    assert_one_line_error(finished, "extra argument")
    assert "hunter2" not in finished.stderr


def counting_camera(made):
    def frames():
        while True:
            made[0] += 1
            yield RgbFrame(np.zeros((48, 64, 3), np.uint8), reduction=made[0])
            time.sleep(1e-5)

    return SimpleNamespace(name="counter", advice="", frames=frames)


def test_a_slow_reader_gets_the_newest_frame():
    made = [0]
    with closing(newest_frames(counting_camera(made))) as frames:
        first = next(frames).reduction
        wait_until(lambda: made[0] > first + 50)
        assert next(frames).reduction >= first + 50


def test_the_live_loop_keeps_nothing_from_frame_to_frame(ladder):
    steady, held = SteadyIdentifier(Identifier(ladder / "branches-01.tflite")), []
    tracemalloc.start()
    with closing(newest_frames(counting_camera([0]))) as frames:
        for _ in range(2):
            for frame in islice(frames, 1500):
                steady.identify(frame)
            held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[1] - held[0] < 40_000


class FakePicamera2:
    """Keeps the documented byte orders. Its first connection times out after two frames."""

    def __init__(self, number):
        self.camera_controls, self.frames, self.stuck = {"AfMode": None}, 0, False
        # Those of Camera Module 3.
        self.sensor_modes = [
            {"size": (1536, 864), "crop_limits": (768, 432, 3072, 1728)},
            {"size": (2304, 1296), "crop_limits": (0, 0, 4608, 2592)},
            {"size": (4608, 2592), "crop_limits": (0, 0, 4608, 2592)},
        ]
        self.opened.append(number)

    @staticmethod
    def global_camera_info():
        return [{"Id": "/base/scb/pcie/usb@0"}, {"Id": "/base/soc/i2c0mux/imx708@1a"}]

    def create_preview_configuration(self, main, raw, controls, queue=True):
        return main | controls | {"queue": queue, "raw": raw}

    def set_controls(self, controls):
        assert controls == {"AfMode": "continuous", "AfRange": "full"}

    def configure(self, configuration):
        assert configuration["queue"] is False
        assert (configuration["raw"]["size"], configuration["size"]) == ((2304, 1296), (864, 480))
        assert configuration["FrameDurationLimits"][0] >= 33_333
        self.order = {"BGR888": [0, 1, 2], "RGB888": [2, 1, 0]}[configuration["format"]]

    def start(self):
        self.picture = new_leaf(0)[..., self.order]

    def capture_array(self, wait):
        self.frames += 1

    def wait(self, job, timeout):
        time.sleep(0.01)
        if self.frames > 2 and len(self.opened) == 1:
            self.stuck = True
            raise TimeoutError
        return self.picture

    def cancel_all_and_flush(self):
        self.stuck = False

    def close(self):
        assert not self.stuck


def test_the_first_camera_is_the_ribbon_camera_in_rgb_order_and_it_is_retried(monkeypatch, capsys):
    monkeypatch.setattr(FakePicamera2, "opened", [], raising=False)
    monkeypatch.setitem(
        sys.modules, "picamera2", SimpleNamespace(Picamera2=FakePicamera2, __spec__=ModuleSpec("picamera2", None))
    )
    modes = {"AfModeEnum": SimpleNamespace(Continuous="continuous"), "AfRangeEnum": SimpleNamespace(Full="full")}
    monkeypatch.setitem(sys.modules, "libcamera", SimpleNamespace(controls=SimpleNamespace(**modes)))
    with closing(open_source(None)) as frames:
        assert all(np.array_equal(frame.rgb(), new_leaf(0)) for frame in islice(frames, 4))
    assert FakePicamera2.opened == [1, 1]
    assert "Lost Pi camera 1" in capsys.readouterr().err


def test_a_usb_camera_is_read_as_bgr_and_released(monkeypatch):
    released = []
    capture = SimpleNamespace(
        set=lambda *_: True, read=lambda: (True, new_leaf(0)[..., ::-1]), release=lambda: released.append(1)
    )
    monkeypatch.setattr("cv2.VideoCapture", {2: capture}.__getitem__)
    with closing(open_source("2")) as frames:
        assert np.array_equal(next(frames).rgb(), new_leaf(0))
    assert wait_until(lambda: released) == [1]


def test_on_macos_the_camera_is_first_opened_by_the_main_thread_and_the_advice_fits(monkeypatch):
    threads = []
    capture = SimpleNamespace(set=lambda *_: True, read=lambda: (False, None), release=lambda: None)
    monkeypatch.setattr("cv2.VideoCapture", lambda _: threads.append(threading.current_thread()) or capture)
    monkeypatch.setattr("leafid.cameras.devices.sys", SimpleNamespace(platform="darwin"))
    with pytest.raises(LeafidError, match="System Settings"):
        next(open_source("0"))
    assert threads[0] is threading.main_thread()


@pytest.mark.parametrize(
    ("report", "meaning"),
    [("throttled=0x0", []), ("throttled=0x50001", ["under-voltage", "throttled earlier"]), ("", None)],
)
def test_throttling_flags(report, meaning):
    assert throttling(report) == meaning
