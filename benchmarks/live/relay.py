"""The one server that a run's agent talks to. It relays requests to the model, and answers the task's program."""

import json
from http.client import HTTPConnection, HTTPSConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

from .meter import Meter, chunks_in
from .task import Task


class Relay(HTTPServer):
    """It serves one request at a time, and holds the key, so that the agent's shell never sees it."""

    def __init__(self, task: Task, endpoint: str, key: str) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.task, self.endpoint, self.key = task, urlsplit(endpoint), key
        self.meter = Meter()
        self.url = f"http://127.0.0.1:{self.server_port}"


class _Handler(BaseHTTPRequestHandler):
    server: Relay

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/task":
            self.send_response(200)
            self.end_headers()
            self.wfile.write(self.server.task.answer(json.loads(body)).encode())
        else:
            self._relay(body)

    def _relay(self, body: bytes) -> None:
        endpoint = self.server.endpoint
        connection = (HTTPSConnection if endpoint.scheme == "https" else HTTPConnection)(endpoint.netloc)
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {self.server.key}"}
        try:
            connection.request("POST", f"{endpoint.path.rstrip('/')}/chat/completions", body, headers)
            response = connection.getresponse()
        except OSError as error:
            self.send_error(502, explain=f"{endpoint.netloc} cannot be reached: {error}")
            return
        self.send_response(response.status)
        self.send_header("Content-Type", response.getheader("Content-Type", "application/json"))
        self.end_headers()
        stream = bytearray()
        while piece := response.read1():
            stream += piece
            self.wfile.write(piece)
        connection.close()
        if response.status == 200:
            self.server.meter.add(json.loads(body), chunks_in(bytes(stream)))

    def log_message(self, *_: object) -> None:
        pass
