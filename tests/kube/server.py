"""An API server on loopback whose every reply is written by the test."""

import json
import queue
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.kube.objects import status


def kubeconfig(server, user=None, **cluster):
    return {
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": {"server": server, **cluster}}],
        "users": [{"name": "test", "user": {"token": "s3cret"} if user is None else user}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    }


class Request:
    """A request that waits for the test to answer it."""

    def __init__(self, handler):
        url = urlsplit(handler.path)
        self.method, self.path, self.query = handler.command, url.path, dict(parse_qsl(url.query))
        self.target, self.headers = handler.path, handler.headers
        self.body = json.loads(handler.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        self.done = threading.Event()
        self._socket = handler.connection

    def reply(self, body, code=200, headers=""):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.write(f"HTTP/1.1 {code} -\r\n{headers}Content-Length: {len(data)}\r\n\r\n".encode() + data)
        self.done.set()

    def refuse(self, code, *args, **details):
        self.reply(status(code, *args, **details), code)

    def stream(self, *chunks):
        assert self.query["watch"] == "true"
        self.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        return self.send(*chunks)

    def send(self, *chunks):
        for chunk in chunks:
            self.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        return self

    def end(self):
        self.send(b"")
        self.done.set()

    def drop(self):
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self.done.set()

    def write(self, data):
        with suppress(OSError):  # the client may have hung up on what came before
            self._socket.sendall(data)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        request = Request(self)
        self.server.requests.append(request)
        if self.server.script:
            self.server.script.pop(0)(request)
        else:
            self.server.waiting.put(request)
        request.done.wait()

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve


class ScriptedServer(ThreadingHTTPServer):
    """Requests are answered by the steps of `script`; when there are none, they wait for `next`."""

    request_queue_size = 64

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.requests, self.script, self.waiting = [], [], queue.Queue()
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def will_reply(self, *bodies, code=200, headers=""):
        self.script += [lambda request, body=body: request.reply(body, code, headers) for body in bodies]

    def next(self):
        return self.waiting.get(timeout=30)

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""

    def server_close(self):
        self.shutdown()
        super().server_close()
        for request in self.requests:
            request.drop()
