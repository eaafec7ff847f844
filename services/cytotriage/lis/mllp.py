"""MLLP, which frames HL7 messages between a start and an end marker, over TCP or TLS."""

import asyncio
import ssl

from hl7.mllp.streams import CARRIAGE_RETURN, END_BLOCK, START_BLOCK

from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.lis.wire import MAX_MESSAGE_BYTES
from cytotriage.runtime.lis_settings import Hl7Settings, MllpAddress


def framed(message: bytes) -> bytes:
    return START_BLOCK + message + END_BLOCK + CARRIAGE_RETURN  # type: ignore[no-any-return]


async def read_frame(reader: asyncio.StreamReader) -> bytes:
    """Reads the next message. python-hl7's reader loses one after a stray line feed or an abandoned frame."""
    too_long = b""
    while True:
        try:
            frame = await reader.readuntil(END_BLOCK)
        except asyncio.LimitOverrunError as overrun:
            # Read an oversized message to its end, so that it can be answered. Keep its header, padded past the limit.
            piece = await reader.readexactly(overrun.consumed)
            too_long = too_long or piece.rpartition(START_BLOCK)[2].ljust(MAX_MESSAGE_BYTES + 1)
        else:
            return too_long or frame[:-1].rpartition(START_BLOCK)[2]


def tls_context(settings: Hl7Settings, place: MllpAddress, *, is_listener: bool) -> ssl.SSLContext | None:
    if not place.has_tls:
        return None
    try:
        purpose = ssl.Purpose.CLIENT_AUTH if is_listener else ssl.Purpose.SERVER_AUTH
        context = ssl.create_default_context(purpose, cafile=settings.hl7_ca)
        if settings.hl7_cert:
            context.load_cert_chain(settings.hl7_cert, settings.hl7_key, password="")
    except OSError:
        problem = "--hl7-cert, --hl7-key and --hl7-ca must be PEM files, and the key must have no password."
        raise RefusedError(Refusal.BAD_INPUT, problem) from None
    if settings.hl7_ca:
        context.verify_mode = ssl.CERT_REQUIRED
    return context
