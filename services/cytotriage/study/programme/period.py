"""The days that a quality report covers, and their ISO weeks."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from zoneinfo import ZoneInfo

from cytotriage.common.errors import Refusal, RefusedError

DEFAULT_WEEKS, MAX_WEEKS = 13, 157
_YEARS = range(1980, 3000)


@dataclass(frozen=True)
class Period:
    since: date
    until: date
    """The last day, which is included."""
    zone: tzinfo

    @property
    def mondays(self) -> list[date]:
        first = _monday_of(self.since)
        return [first + timedelta(weeks=index) for index in range((self.until - first).days // 7 + 1)]

    @property
    def weeks(self) -> list[str]:
        return [f"{monday:%G-W%V}" for monday in self.mondays]

    @property
    def starts_at(self) -> float:
        return self.midnight_at(self.since)

    @property
    def ends_at(self) -> float:
        """The first moment after the period."""
        return self.midnight_at(self.until + timedelta(days=1))

    @property
    def lead_in(self) -> "Period | None":
        """The earlier weeks that extend a short period to the default length, so that its charts have sound limits."""
        first, lacking = _monday_of(self.since), DEFAULT_WEEKS - len(self.mondays)
        return Period(first - timedelta(weeks=lacking), first - timedelta(days=1), self.zone) if lacking > 0 else None

    def midnight_at(self, day: date) -> float:
        return datetime.combine(day, time(), self.zone).timestamp()


def choose_period(weeks: int | None = None, since: str = "", until: str = "", time_zone: str = "") -> Period:
    zone = _zone(time_zone)
    last = _day(until) if until else datetime.now(zone).date()
    if since and weeks is not None:
        raise RefusedError(Refusal.BAD_INPUT, "Give either a number of weeks or a first day, not both.")
    if since:
        if (first := _day(since)) > last:
            raise RefusedError(Refusal.BAD_INPUT, f"The period's first day is after its last, {last}.")
        weeks = (last - _monday_of(first)).days // 7 + 1
    elif weeks is None:
        weeks = DEFAULT_WEEKS
    if not 1 <= weeks <= MAX_WEEKS:
        raise RefusedError(Refusal.BAD_INPUT, f"The period must have from 1 to {MAX_WEEKS} weeks.")
    return Period(first if since else _monday_of(last) - timedelta(weeks=weeks - 1), last, zone)


def _monday_of(day: date) -> date:
    return day - timedelta(days=day.weekday())


def _day(text: str) -> date:
    try:
        if (day := date.fromisoformat(text)).year in _YEARS:
            return day
    except ValueError:
        pass
    raise RefusedError(Refusal.BAD_INPUT, f"{text[:40]!r} is not a day such as 2026-01-31.")


def _zone(name: str) -> tzinfo:
    if name in ("", "UTC"):  # works even without a time zone database
        return UTC
    try:
        return ZoneInfo(name[:100])
    except (KeyError, OSError, ValueError):
        raise RefusedError(Refusal.BAD_INPUT, f"{name[:40]!r} is not a time zone such as Europe/Vienna.") from None
