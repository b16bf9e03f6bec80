"""Cameras on the network: MJPEG or single snapshots over HTTP, and RTSP."""

import os
import re
import socket
import ssl
from collections.abc import Generator
from contextlib import suppress
from urllib.parse import urlsplit

import certifi
import cv2

from leafid.cameras.devices import TIMEOUT_SECONDS, captured
from leafid.errors import LeafidError
from leafid.inputs.frames import RgbFrame
from leafid.messages import native_log_hidden

_SECURE_PORTS = {"https": 443, "rtsps": 322}


class Stream:
    def __init__(self, url: str) -> None:
        scheme, _, rest = url.partition("://")
        if scheme.lower() not in ("http", "https", "rtsp", "rtsps"):
            raise LeafidError("a stream's address must start with http://, https://, rtsp:// or rtsps://")
        self._scheme, self._url = scheme.lower(), f"{scheme.lower()}://{rest}"
        # Cameras take passwords before the host, in the path and in the query, so only the host is ever shown.
        login, _, after_login = rest.rpartition("@")
        host = "" if re.search("[/?#]", login) else re.split("[/?#]", after_login)[0]
        self._host = host if re.fullmatch(r"(\[.*\]|[^:]+)(:[0-9]+)?", host) else ""
        self.name = f"the stream at {self._host}" if self._host else "the stream"
        if self._scheme in _SECURE_PORTS:
            # The FFmpeg in OpenCV's wheels looks for certificates where the machine that built it had them.
            os.environ.setdefault("SSL_CERT_FILE", ssl.get_default_verify_paths().cafile or certifi.where())

    @property
    def advice(self) -> str:
        if reason := self._distrust():
            return f"its certificate is not trusted ({reason}); name a file that holds it in SSL_CERT_FILE"
        return (
            "check the address, the user name and the password (write @ : / ? # in a password as %40 %3A %2F %3F %23)"
        )

    def _distrust(self) -> str:
        """OpenCV does not say why it failed, so the handshake is tried again."""
        if not (self._host and self._scheme in _SECURE_PORTS):
            return ""
        with suppress(OSError, ValueError):
            parts = urlsplit(f"//{self._host}")
            address = parts.hostname, parts.port or _SECURE_PORTS[self._scheme]
            with socket.create_connection(address, TIMEOUT_SECONDS) as connection:
                try:
                    ssl.create_default_context().wrap_socket(connection, server_hostname=parts.hostname).close()
                except ssl.SSLCertVerificationError as error:
                    return error.verify_message
        return ""

    def frames(self) -> Generator[RgbFrame, None, None]:
        limit = 1000 * TIMEOUT_SECONDS
        timeouts = (cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, limit, cv2.CAP_PROP_READ_TIMEOUT_MSEC, limit)
        # Their messages on failure repeat the address, and on Windows they may not see our settings that silence them.
        with native_log_hidden():
            # Each decoding thread would hold one frame back.
            capture = cv2.VideoCapture(self._url, cv2.CAP_FFMPEG, (*timeouts, cv2.CAP_PROP_N_THREADS, 1))
        yield from captured(capture)
