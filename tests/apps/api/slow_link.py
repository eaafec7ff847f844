"""A loopback proxy that delays everything, as a long line does."""

import queue
import socket
import threading
import time
from contextlib import suppress


class SlowLink:
    def __init__(self, port, round_trip_s):
        self._port, self._delay_s = port, round_trip_s / 2
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.connections = 0
        _start(self._accept)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, server = self._listener.accept()[0], socket.create_connection(("127.0.0.1", self._port))
                self.connections += 1
                for source, target in (client, server), (server, client):
                    target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    on_the_way = queue.SimpleQueue()
                    _start(self._read, source, on_the_way)
                    _start(self._write, target, on_the_way)

    def _read(self, source, on_the_way):
        with suppress(OSError):
            while data := source.recv(1 << 20):
                on_the_way.put((time.monotonic() + self._delay_s, data))
        on_the_way.put(None)

    def _write(self, target, on_the_way):
        with target, suppress(OSError):
            for due_at, data in iter(on_the_way.get, None):
                time.sleep(max(0, due_at - time.monotonic()))
                target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)


def _start(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()
