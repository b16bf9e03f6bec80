"""Snapshots, HTTPS and RTSP, against real servers on loopback."""

import os
import shutil
import socket
import ssl
import struct
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from leafid import open_source
from leafid.cameras.streams import Stream
from tests.helpers import assert_one_line_error, call, jpeg, json_lines, name_of, new_leaf, wait_until, write_video

PICTURE = jpeg(new_leaf(0))
RTSP_SERVER = """
{{rtspAddress: "127.0.0.1:{port}", rtspTransports: [tcp], rtmp: no, hls: no, webrtc: no, srt: no,
authInternalUsers: [{{user: me, pass: hunter2, permissions: [{{action: read}}]}}],
paths: {{leaf: {{alwaysAvailable: yes, alwaysAvailableTracks: [{{codec: H264}}]}}}}}}
"""


class Snapshots(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "image/jpeg")
        self.send_header("Content-Length", str(len(PICTURE)))
        self.end_headers()
        self.wfile.write(PICTURE)

    def log_message(self, *_):
        pass


@contextmanager
def serving(context=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Snapshots) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True) if context else server.socket
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def free_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        return unused.getsockname()[1]


def camera(model, source, **options):
    return call("leafid", "camera", "--model", model, "--source", source, "--json", "--frames", 4, **options)


def test_a_snapshot_address_is_asked_again_without_a_word(model):
    with serving() as host:
        finished = camera(model, f"http://{host}/shot.jpg")
    assert ([line["label"] for line in json_lines(finished)], finished.stderr) == ([name_of(0)] * 4, "")


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl, which makes the certificate, is not installed")
def test_an_https_camera_works_once_its_certificate_is_trusted_and_is_not_blamed_on_the_password(model, tmp_path):
    certificate, key = tmp_path / "camera.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with serving(context) as host:
        trusted = camera(model, f"https://{host}/shot.jpg", env=os.environ | {"SSL_CERT_FILE": str(certificate)})
        assert len(json_lines(trusted)) == 4
        assert "certificate is not trusted (self" in Stream(f"https://me:hunter2@{host}/").advice


def test_the_systems_certificates_are_named_to_ffmpeg(monkeypatch):
    monkeypatch.setattr(os, "environ", {name: value for name, value in os.environ.items() if "SSL_CERT" not in name})
    Stream("https://127.0.0.1/")
    assert ssl.create_default_context(cafile=os.environ["SSL_CERT_FILE"]).get_ca_certs()


def test_no_password_is_printed_even_where_opencv_logs_everything():
    # A traceback quotes the program's own lines, so the address is none of them.
    code = "import sys, leafid; next(leafid.open_source(sys.argv[1]))"
    url = f"http://me:hunter2@127.0.0.1:{free_port()}/?key=hunter2"
    loud = os.environ | {"OPENCV_LOG_LEVEL": "DEBUG", "OPENCV_VIDEOIO_DEBUG": "1", "OPENCV_FFMPEG_LOGLEVEL": "48"}
    finished = subprocess.run([sys.executable, "-c", code, url], capture_output=True, text=True, env=loud)
    assert "gives no picture" in finished.stderr
    assert "hunter2" not in finished.stderr


@pytest.mark.skipif(not shutil.which("mediamtx"), reason="the RTSP server MediaMTX is not installed")
def test_rtsp_from_a_real_server(model, tmp_path):
    (tmp_path / "server.yml").write_text(RTSP_SERVER.format(port=(port := free_port())))

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(["mediamtx", "server.yml"], cwd=tmp_path) as server:
        try:
            wait_until(listening, 20)
            finished = camera(model, f"rtsp://me:hunter2@127.0.0.1:{port}/leaf")
            assert ([line["label"] for line in json_lines(finished)], finished.stderr) == ([None] * 4, "")
            assert_one_line_error(camera(model, f"rtsp://me:wrong@127.0.0.1:{port}/leaf"), "the password")
        finally:
            server.kill()


def test_a_portrait_video_is_turned_upright(tmp_path):
    content = write_video(tmp_path / "clip.mp4", [new_leaf(0)] * 2, "mp4v").read_bytes()
    level, turned = (struct.pack(">5i", *matrix) for matrix in ((65536, 0, 0, 0, 65536), (0, 65536, 0, -65536, 0)))
    start = content.index(level, content.index(b"tkhd"))
    (tmp_path / "clip.mp4").write_bytes(content[:start] + turned + content[start + len(turned) :])
    assert [frame.size for frame in open_source(str(tmp_path / "clip.mp4"))] == [(480, 640)] * 2
