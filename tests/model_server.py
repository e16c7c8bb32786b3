"""An OpenAI-compatible server on loopback, for provoking failures."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(message, usage=True):
    tokens = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12}
    counts = {"usage": tokens} if usage else {}
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", **message}}
    header = {"id": "c", "object": "chat.completion", "created": 1, "model": "m"}
    return 200, {**header, "choices": [choice], **counts}, {}


@contextmanager
def serving(answer):
    """`answer(body, headers)` gives a status, a JSON body and headers. Yields the base URL."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status, reply, headers = answer(body, self.headers)
            data = json.dumps(reply).encode()
            self.send_response(status)
            for name, value in {
                "Content-Type": "application/json",
                "Content-Length": len(data),
                **headers,
            }.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

        def handle_error(self, *_):
            """A client that has timed out or been killed has hung up."""

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
