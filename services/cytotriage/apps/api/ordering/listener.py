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
def listening(address: MllpAddress, tls: ssl.SSLContext | None, handler: OrderHandler) -> Iterator[None]:
    try:
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        listener = socket.create_server((address.host, address.port), family=family)
    except OSError as error:
        problem = f"Cannot listen on {address.host}:{address.port}: {describe(error)}. Choose another --hl7-orders."
        raise RefusedError(Refusal.BAD_INPUT, problem) from None
    # Senders stay connected for weeks, so there is no idle timeout. Keep-alive closes dead connections.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    loop, stop = asyncio.new_event_loop(), asyncio.Event()
    last_message_at: dict[asyncio.StreamWriter, float] = {}

    async def serve_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(last_message_at) >= MAX_CONNECTIONS:  # idle connections must not block a new sender
            del last_message_at[quietest := min(last_message_at, key=last_message_at.__getitem__)]
            quietest.transport.abort()
        try:
            with closing(writer), suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
                while not writer.is_closing():
                    last_message_at[writer] = time.monotonic()
                    await _answer(await mllp.read_frame(reader), writer, handler)
        finally:
            last_message_at.pop(writer, None)

    async def serve() -> None:
        with closing(await asyncio.start_server(serve_connection, sock=listener, ssl=tls, limit=MAX_MESSAGE_BYTES)):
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


async def _answer(content: bytes, writer: asyncio.StreamWriter, handler: OrderHandler) -> None:
    try:
        answers = await asyncio.to_thread(handler.answers, content)
    except Exception as error:
        # Close without answering: senders repeat an unanswered message, but many drop a rejected one.
        is_expected = isinstance(error, TransientError)
        log.warning("an order must come again", extra={"detail": describe(error)}, exc_info=not is_expected)
        writer.close()
    else:
        writer.write(b"".join(map(mllp.framed, answers)))
        await writer.drain()
