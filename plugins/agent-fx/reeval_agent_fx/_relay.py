"""Runs fx with a way to its gateway. This file runs in the sandbox, on Python 3.7 or newer.

fx ignores `HTTPS_PROXY`, and the proxy is a sandbox's only way out. But it takes a loopback address for its
gateway, so this serves one, and passes each request on through the proxy.
"""

import http.client
import http.server
import os
import subprocess
import sys
import threading
import urllib.request
from typing import Any

GATEWAY = "https://ai-gateway.vercel.sh"
CHAT_PATH = "/v4/ai/language-model"
FRAMING = ("host", "connection", "content-length", "transfer-encoding", "keep-alive", "expect")


class Relay(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def relay(self) -> None:
        headers = {name: value for name, value in self.headers.items() if name.lower() not in FRAMING}
        path = "/" + self.path.lstrip("/")
        request = urllib.request.Request(GATEWAY + path, self.body() or None, headers, method=self.command)
        opener = urllib.request.OpenerDirector()  # With only these handlers, it follows and raises no status.
        opener.add_handler(urllib.request.ProxyHandler())
        opener.add_handler(urllib.request.HTTPSHandler())
        try:
            reply = opener.open(request)
        except (OSError, http.client.HTTPException) as error:
            self.send_error(502, explain=f"reeval could not reach {GATEWAY}: {error}")
            return
        with reply:
            self.answer(reply)

    do_GET = do_POST = relay

    def body(self) -> bytes:
        if "chunked" not in self.headers.get("transfer-encoding", ""):
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        chunks = []
        while True:
            size = int(self.rfile.readline().split(b";")[0], 16)
            chunks.append(self.rfile.read(size + 2)[:size])
            if not size:
                return b"".join(chunks)

    def answer(self, reply: http.client.HTTPResponse) -> None:
        """A reply that breaks off gets no last chunk, so fx sees it break off too."""
        self.send_response_only(reply.status)
        for name, value in reply.getheaders():
            if name.lower() not in FRAMING:
                self.send_header(name, value)
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Connection", "close")
        try:
            self.end_headers()
            for data in iter(lambda: reply.read1(65536), b""):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            if not reply.length:
                self.wfile.write(b"0\r\n\r\n")
        except (OSError, http.client.HTTPException):
            pass

    def log_message(self, format: str, *args: Any) -> None:
        pass


def main() -> None:
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Relay)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    origin = f"http://127.0.0.1:{server.server_port}"
    env = {**os.environ, "FX_GATEWAY_BASE_URL": origin, "FX_GATEWAY_CHAT_URL": origin + CHAT_PATH}
    code = subprocess.call(sys.argv[1:], env=env)
    sys.exit(code if code >= 0 else 128 - code)


if __name__ == "__main__":
    main()
