"""Sends the whole result as ORU^R01, over MLLP or into a folder."""

import asyncio
import secrets
import ssl
from contextlib import closing
from datetime import tzinfo
from pathlib import Path

from cytotriage.apps.api.channels import RejectedError, require_not_held
from cytotriage.cases.db.database import Database
from cytotriage.cases.db.review_tables import DeliveryState
from cytotriage.common.errors import RefusedError, TransientError
from cytotriage.common.files import atomic_write, flush_to_disk
from cytotriage.lis import mllp
from cytotriage.lis.acknowledgements import Acknowledgement, read_acknowledgement
from cytotriage.lis.contents import control_id
from cytotriage.lis.profile import Profile
from cytotriage.lis.result_messages import write_result
from cytotriage.runtime.lis_settings import Hl7Settings, MllpAddress


class Hl7Channel:
    def __init__(self, database: Database, settings: Hl7Settings, profile: Profile, zone: tzinfo | None) -> None:
        self._database, self._to, self._profile, self._zone = database, settings.results, profile, zone
        self._tls = (
            mllp.tls_context(settings, self._to, is_listener=False) if isinstance(self._to, MllpAddress) else None
        )

    def send(self, report_id: str, body: bytes, timeout_s: float) -> None:
        """Builds the message at each attempt, so that it matches the current order. The profile sets the timeout."""
        result = require_not_held(self._database, report_id, needs_order=True)
        try:
            message, message_id = write_result(result, self._profile, self._zone), control_id(report_id)
        except RefusedError as error:
            raise RejectedError(DeliveryState.HELD, error.message) from None
        if isinstance(self._to, Path):
            # In the order of file names, a correction comes after the report that it corrects.
            name = f"{result.released:%Y%m%d%H%M%S}-{result.report.number:03}-{message_id}{self._profile.file_suffix}"
            _write_file(self._to / name, message)
        elif self._to and not (answer := asyncio.run(self._exchange(self._to, message, message_id))).is_accepted:
            state = DeliveryState.REJECTED if answer.is_final else DeliveryState.DEFERRED
            raise RejectedError(state, f"The laboratory system rejected it ({answer.code}).", answer.text)

    async def _exchange(self, address: MllpAddress, message: bytes, message_id: str) -> Acknowledgement:
        """Sends a message on a new connection, so that a late acknowledgement is never taken for the next one's."""
        try:
            async with asyncio.timeout(self._profile.ack_timeout_s):
                reader, writer = await asyncio.open_connection(address.host, address.port, ssl=self._tls)
                with closing(writer):
                    writer.write(mllp.framed(message))
                    while True:
                        answer = read_acknowledgement(await mllp.read_frame(reader), self._profile)
                        # A receiver that could not read the message cannot name it.
                        if answer and (
                            answer.control_id == message_id or not (answer.control_id or answer.is_accepted)
                        ):
                            return answer
        except TimeoutError:
            cause = f"did not acknowledge its control id within {self._profile.ack_timeout_s:g} s"
        except asyncio.IncompleteReadError:
            cause = "hung up without acknowledging it"
        except OSError as error:
            cause = f"cannot be reached ({error.reason if isinstance(error, ssl.SSLError) else type(error).__name__})"
        raise TransientError(f"The laboratory system {cause}.")


def _write_file(path: Path, message: bytes) -> None:
    """Writes the message atomically. The folder is never created, since it may be a share that is not mounted."""
    try:
        with atomic_write(path, path.with_name(f".{secrets.token_hex(8)}.part")) as file:
            file.write(message)
            flush_to_disk(file)
    except OSError as error:
        raise TransientError(f"The folder of --hl7-results cannot be written ({error.strerror}).") from None
