"""A reverse proxy that serves one service under a path prefix, and refuses everything else."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

PREFIX = "/tools/hint"
_PASSED = ("authorization", "content-type", "content-security-policy", "cache-control")


def _passed(headers):
    return {name: value for name, value in headers.items() if name.lower() in _PASSED}


@contextmanager
def proxy(url):
    """Yields its server. `.url` has no final slash; `.strays` are the paths asked for outside the prefix."""

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            if not self.path.startswith(PREFIX):
                server.strays.append(self.path)
                return self.send_error(404)
            try:
                path = self.path.removeprefix(PREFIX) or "/"
                answer = client.request(self.command, path, content=body, headers=_passed(self.headers))
            except (httpx.TransportError, RuntimeError):
                answer = httpx.Response(502, html="<h1>Bad Gateway</h1>")
            with suppress(ConnectionError):
                self.send_response(answer.status_code)
                for header in _passed(answer.headers).items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(answer.content)
            return None

        do_GET = do_POST = do_PATCH = do_DELETE = forward

        def log_message(self, *_):
            pass

    with (
        httpx.Client(base_url=url, timeout=120, trust_env=False) as client,
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server,
    ):
        server.url, server.strays = f"http://127.0.0.1:{server.server_port}{PREFIX}", []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
