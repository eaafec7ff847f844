"""Applies one HL7 order message: completely or not at all, and only once however often it is sent."""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import tzinfo

from sqlalchemy.orm import Session

from cytotriage.cases.db.database import Database, lock
from cytotriage.cases.db.lab_tables import Receipt
from cytotriage.cases.orders.lis_orders import apply_request, asks_for_cancelled, update_patient
from cytotriage.lis.acknowledgements import acknowledge, header_or_blank
from cytotriage.lis.order_messages import fingerprint, is_patient_update, read_patient_update, read_requests
from cytotriage.lis.orders import Hl7ErrorCode, MessageError
from cytotriage.lis.profile import Profile

log = logging.getLogger(__name__)

_TWO_PATIENTS = "The accession is already ordered for another patient. A person must choose between them in cytotriage."
_AFTER_CANCELLATION = "It came again after its order was cancelled. If it is wanted, order it under a new control id."


@dataclass(frozen=True)
class OrderHandler:
    database: Database
    profile: Profile
    zone: tzinfo | None

    def answers(self, content: bytes) -> list[bytes]:
        if header_or_blank(content).text(9) == "ACK":  # acknowledging an acknowledgement could loop for ever
            return []
        return acknowledge(content, self.take(content), self.profile, self.zone)

    def take(self, content: bytes) -> MessageError | None:
        """Applies a message and stores its receipt. Returns why it was refused, if it was. Raises TransientError."""
        control_id = header_or_blank(content).text(10)[:200]
        receipt = Receipt(fingerprint=fingerprint(content), control_id=control_id, received_at=time.time())
        with self.database.writing() as session:
            lock(session, "orders")
            known = session.get(Receipt, receipt.fingerprint)
            if known and not known.refused_at:
                self._list_if_cancelled(session, content, receipt)
                return MessageError(Hl7ErrorCode.DUPLICATE_KEY_IDENTIFIER, known.problem) if known.problem else None
            try:
                error, receipt.refused_at = self._apply(session, content), None
            except MessageError as refusal:
                error, receipt.refused_at = refusal, receipt.received_at
            receipt.problem = str(error) if error else None
            session.merge(receipt)
        if error:
            log.warning("an order was refused", extra={"detail": str(error)})
        else:
            log.info("an order came")
        return error

    def _list_if_cancelled(self, session: Session, content: bytes, repeat: Receipt) -> None:
        """Lists a repeat of a cancelled order as refused, since only a person can tell a retry from a new order."""
        with suppress(MessageError):  # the profile may have changed since
            if any(asks_for_cancelled(session, each) for each in read_requests(content, self.profile, self.zone)):
                repeat.fingerprint += " again"
                repeat.refused_at, repeat.problem = repeat.received_at, _AFTER_CANCELLATION
                session.merge(repeat)

    def _apply(self, session: Session, content: bytes) -> MessageError | None:
        with session.begin_nested():
            if is_patient_update(header_or_blank(content)):
                are_applied = [update_patient(session, read_patient_update(content, self.profile, self.zone))]
            else:
                are_applied = [apply_request(session, each) for each in read_requests(content, self.profile, self.zone)]
        return None if all(are_applied) else MessageError(Hl7ErrorCode.DUPLICATE_KEY_IDENTIFIER, _TWO_PATIENTS)
