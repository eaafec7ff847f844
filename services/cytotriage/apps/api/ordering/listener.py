"""Listens for orders over MLLP."""

import asyncio
import logging
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from cytotriage.apps.api.ordering.handler import OrderHandler
from cytotriage.common.errors import Refusal, RefusedError, TransientError
from cytotriage.lis import mllp
from cytotriage.lis.wire import MAX_MESSAGE_BYTES
from cytotriage.runtime.lis_settings import MllpAddress
from cytotriage.runtime.logs import describe

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 64


@contextmanager
def listening(place: MllpAddress, tls: ssl.SSLContext | None, desk: OrderHandler) -> Iterator[None]:
    try:
        family = socket.AF_INET6 if ":" in place.host else socket.AF_INET
        listener = socket.create_server((place.host, place.port), family=family)
    except OSError as error:
        problem = f"Cannot listen on {place.host}:{place.port}: {describe(error)}. Choose another --hl7-orders."
        raise RefusedError(Refusal.BAD_INPUT, problem) from None
    # Senders stay connected for weeks, so silence ends no connection. This ends those whose sender has vanished.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    loop, stop = asyncio.new_event_loop(), asyncio.Event()
    heard_at: dict[asyncio.StreamWriter, float] = {}

    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(heard_at) >= MAX_CONNECTIONS:  # silent connections must not keep an order out
            del heard_at[quietest := min(heard_at, key=heard_at.__getitem__)]
            quietest.transport.abort()
        try:
            with closing(writer), suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
                while not writer.is_closing():
                    heard_at[writer] = time.monotonic()
                    await _answer(await mllp.read_frame(reader), writer, desk)
        finally:
            heard_at.pop(writer, None)

    async def serve() -> None:
        with closing(await asyncio.start_server(converse, sock=listener, ssl=tls, limit=MAX_MESSAGE_BYTES)):
            await stop.wait()

    def run() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(serve())

    thread = threading.Thread(target=run, name="orders", daemon=True)
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join(5)


async def _answer(content: bytes, writer: asyncio.StreamWriter, desk: OrderHandler) -> None:
    try:
        answers = await asyncio.to_thread(desk.answers, content)
    except Exception as error:
        # Senders repeat a message that got no answer, but many give up one that was rejected.
        is_expected = isinstance(error, TransientError)
        log.warning("an order must come again", extra={"detail": describe(error)}, exc_info=not is_expected)
        writer.close()
    else:
        writer.write(b"".join(map(mllp.framed, answers)))
        await writer.drain()
