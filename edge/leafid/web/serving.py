"""A small web server for files that live in memory."""

import ipaddress
import mimetypes
import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from pathlib import PurePosixPath
from typing import Self
from urllib.parse import urlsplit

from leafid.errors import LeafidError

# Not the system's table: Windows may call JavaScript plain text, which browsers refuse to run.
_TYPES = mimetypes.MimeTypes().types_map[True] | {".webmanifest": "application/manifest+json"}
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")


def page_files(*names: str) -> dict[str, bytes]:
    """Files of the pages that ship in the package."""
    return {name: (files("leafid") / "web" / "static" / name).read_bytes() for name in names}


class Site:
    """Serves what `content` returns for a file name, in the background, within a `with` block."""

    def __init__(self, host: str, port: int, content: Callable[[str], bytes | None]) -> None:
        class Handler(BaseHTTPRequestHandler):
            timeout = 30

            def do_GET(self) -> None:
                name = urlsplit(self.path).path.lstrip("/") or "index.html"
                with suppress(ConnectionError):
                    # Another site could otherwise point its own name at this machine, and watch the camera.
                    if private and urlsplit(f"//{self.headers['Host']}").hostname not in (*_LOOPBACK_NAMES, host):
                        self.send_error(HTTPStatus.FORBIDDEN)
                    elif (body := content(name)) is None:
                        self.send_error(HTTPStatus.NOT_FOUND)
                    elif self.headers["If-None-Match"] == (tag := f'"{len(body)}-{zlib.crc32(body)}"'):
                        self.send_response(HTTPStatus.NOT_MODIFIED)
                        self.end_headers()
                    else:
                        self.send_response(HTTPStatus.OK)
                        self.send_header("ETag", tag)
                        self.send_header(
                            "Content-Type", _TYPES.get(PurePosixPath(name).suffix, "application/octet-stream")
                        )
                        self.send_header("Content-Length", str(len(body)))
                        self.send_header("Cache-Control", "no-cache")
                        self.end_headers()
                        self.wfile.write(body)

            def log_message(self, *_: object) -> None:
                """A line for each frame would drown the results."""

        try:
            self._server = ThreadingHTTPServer((host, port), Handler)
        except OSError as error:
            raise LeafidError(
                f"cannot listen on {host}:{port} ({error.strerror}): give another --port or --host"
            ) from error
        private = ipaddress.ip_address(self._server.socket.getsockname()[0]).is_loopback
        self.port = self._server.server_port
        self.url = f"http://{host}:{self.port}/"
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def wait(self) -> None:
        """Serve until interrupted."""
        while self._thread.is_alive():
            self._thread.join(0.5)
