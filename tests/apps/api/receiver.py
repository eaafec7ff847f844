"""Small HTTP servers on loopback, and a webhook's receiver among them."""

import base64
import contextlib
import hmac
import ipaddress
import json
import ssl
import threading
import time
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.stack.servers import LOOPBACK

KEY = bytes(range(32))
SECRET = "whsec_" + base64.b64encode(KEY).decode()


class LoopbackServer:
    """Gives each request, with its `body`, to `answer`."""

    def __enter__(self):
        owner = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
                with contextlib.suppress(ConnectionError):
                    owner.answer(self)

            do_POST = do_GET  # noqa: N815

            def log_message(self, *_):
                pass

            def reply(self, status, document=None, **headers):
                body = document if isinstance(document, bytes) else json.dumps(document).encode()
                self.send_response(status)
                for name, value in (headers | {"content-length": len(body)}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

        self.released = threading.Event()
        """Ends every answer that hangs."""
        self._server = ThreadingHTTPServer((LOOPBACK, 0), Handler)
        self.url = f"http://{LOOPBACK}:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def use_tls(self, path):
        """With a certificate that it signs itself, and writes to `path` together with its key."""
        key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
        name, day, pem = x509.Name.from_rfc4514_string("CN=receiver"), timedelta(days=1), serialization.Encoding.PEM
        address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(LOOPBACK))])
        unsigned = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        certificate = unsigned.add_extension(address, critical=False).sign(key, hashes.SHA256())
        private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        path.write_bytes(certificate.public_bytes(pem) + private)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(path)
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.url = self.url.replace("http:", "https:")

    def __exit__(self, *exception):
        self.released.set()
        self._server.shutdown()
        self._server.server_close()


class Receiver(LoopbackServer):
    def __init__(self):
        self.requests = []
        self.manner = lambda request: request.reply(200)

    def answer(self, request):
        self.requests.append(request)
        self.manner(request)

    def hang(self, request):
        self.released.wait()
        request.reply(200)

    def trickle_headers(self, request):
        request.wfile.write(b"HTTP/1.1 200 OK\r\nx-slow: ")
        while not self.released.wait(0.02):
            request.wfile.write(b"a")

    def send_endless_body(self, request):
        request.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        while not self.released.is_set():
            request.wfile.write(bytes(65536))

    def messages(self):
        """Verifies each from the specification's words, without the library that signed it."""
        for request in list(self.requests):
            message_id, timestamp = request.headers["webhook-id"], request.headers["webhook-timestamp"]
            digest = hmac.digest(KEY, f"{message_id}.{timestamp}.".encode() + request.body, "sha256")
            assert request.headers["webhook-signature"] == "v1," + base64.b64encode(digest).decode()
            assert abs(int(timestamp) - time.time()) < 3600
            assert request.headers["content-type"] == "application/json"
            yield json.loads(request.body)

    def report_ids(self):
        return [message["report_id"] for message in self.messages()]
