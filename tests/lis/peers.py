"""The laboratory system's side, written without the product's HL7 code."""

import contextlib
import itertools
import re
import socketserver
import threading

from hl7apy.consts import VALIDATION_LEVEL
from hl7apy.parser import parse_message

from tests.stack.servers import LOOPBACK

ANNA = "111^^^WARD^MR||Müller^Anna||19800229|F"
BERTA = "222^^^WARD^MR||Novák^Berta||19751103|F"
_serials = itertools.count(1)


def order(accession, control="NW", patient=ANNA, placer=None, test="P16KI67", more=(), sent="20260131093000+0100"):
    placer = f"P-{accession}" if placer is None else placer
    segments = [
        f"MSH|^~\\&|LIS|LAB|CYTOTRIAGE|LAB|{sent}||OML^O21^OML_O21|M{next(_serials)}|P|2.5.1||||||UNICODE UTF-8",
        patient and f"PID|1||{patient}",
        f"ORC|{control}|{placer}|{accession}",
        test and f"OBR|1|{placer}|{accession}|{test}^Ordered test^L|||202601300815|||||||||77^Weiß^Eva",
        *more,
    ]
    return "".join(f"{each}\r" for each in segments if each).encode()


def patient_update(patient, sent="20260131100000+0100"):
    header = f"MSH|^~\\&|LIS|LAB|CYTOTRIAGE|LAB|{sent}||ADT^A08^ADT_A01|M{next(_serials)}|P|2.5.1||||||UNICODE UTF-8"
    return f"{header}\rEVN||{sent}\rPID|1||{patient}\rPV1||O\r".encode()


def validated(message, codec="utf-8"):
    """By hl7apy, against the structure, types and lengths of its version."""
    parsed = parse_message(message.decode(codec), VALIDATION_LEVEL.STRICT, find_groups=True)
    assert parsed.validate()
    return parsed


def segments(message, name, codec="utf-8"):
    """Each as a list, with its fields at their numbers."""
    rows = [line.split("|") for line in message.decode(codec).split("\r") if line.startswith(f"{name}|")]
    return [[name, *["|"] * (name == "MSH"), *row[1:], *[""] * 40] for row in rows]


def field(message, place):
    name, number = place.split("-")
    return segments(message, name, "latin-1" if name == "MSA" else "utf-8")[0][int(number)]


def unescaped(text):
    return re.sub(r"\\([FSTRE])\\", lambda match: "|^&~\\"["FSTRE".index(match[1])], text)


def framed(message):
    return b"\x0b" + message + b"\x1c\r"


def read_frame(connection):
    data = b""
    while not data.endswith(b"\x1c\r"):
        if not (more := connection.recv(65536)):
            raise ConnectionError
        data += more
    assert data[:1] == b"\x0b"
    return data[1:-2]


def ack(message, code="AA", text="", control_id=None):
    named = field(message, "MSH-10") if control_id is None else control_id
    error = f"ERR|||207^Application internal error^HL70357|E||||{text}\r" * bool(text)
    return framed(f"MSH|^~\\&|LIS|LAB|||20260131||ACK^R01^ACK|A1|P|2.5.1\rMSA|{code}|{named}\r{error}".encode())


class Receiver:
    """Answers each message with what `manner` gives. For None it hangs up."""

    def __init__(self, tls=None):
        self.messages, self.manner, self.released, owner = [], ack, threading.Event(), self

        class Handler(socketserver.BaseRequestHandler):
            def handle(self):
                with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
                    connection = stack.enter_context(tls.wrap_socket(self.request, True)) if tls else self.request
                    owner.messages.append(message := read_frame(connection))
                    if answer := owner.manner(message):
                        connection.sendall(answer)
                        connection.recv(1)

        self._server = socketserver.ThreadingTCPServer((LOOPBACK, 0), Handler)
        self._server.daemon_threads = True
        self.url = f"mllp{'s' * bool(tls)}://{LOOPBACK}:{self._server.server_address[1]}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.released.set()
        self._server.shutdown()
        self._server.server_close()
