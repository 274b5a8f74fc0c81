"""The interpretation of one field's text as a missing value, a number, a date or a time."""

import re
from collections import Counter, defaultdict
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from math import inf

# A field's value under each format that it matches. A number's format is its decimal mark.
Readings = dict[str, float]
Formats = tuple[str, ...]

NUMBERS, DATES, TIMES = "number", "date", "time"  # the families of formats
DECIMAL_MARKS = (".", ",")
ISO = "ISO8601"
CLOCK, MINUTES, DURATION = TIME_FORMATS = ("clock", "m:ss", "duration")  # in order of preference

WORD_MARKERS = frozenset(["NA", "N/A", "n/a", "NaN", "nan", "NULL", "null"])  # could also be levels
MISSING_MARKERS = WORD_MARKERS | {"", "?", "#N/A", "<NA>", "\\N", "NaT"}
_NUMERIC_MISSING_MARKERS = {marker.lower() for marker in MISSING_MARKERS} | {
    *("none", "nil", "missing", "unknown", "n.a.", "-nan", "-", "--", "\N{EN DASH}", "\N{EM DASH}"),
    *(".", "..", "#div/0!", "#value!", "#num!", "#ref!", "#null!", "#name?"),
}
_NAMED_NUMBERS = {"true": 1.0, "false": 0.0} | {
    sign + name: inf for sign in ("", "+", "-") for name in ("inf", "infinity")
}
_NON_NUMERIC_CHARACTER = re.compile(r"[/:A-DF-Za-df-z]")
_DIGIT = re.compile(r"\d")
_GROUPING = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_FULL_WIDTH_OFFSET = 0xFEE0
_TO_ASCII = {ord("\N{MINUS SIGN}"): "-"} | {
    _FULL_WIDTH_OFFSET + ord(sign): sign for sign in "0123456789+-.,%"
}
_CURRENCY = re.compile(r"(?:^|(?<=^[-+]))[$€£¥₹]\s*|\s*[$€£¥₹]$")
_PLAIN_NUMBER = re.compile(r"-?\d+(?:\.\d+)?", re.ASCII)


def _compile_number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    group = f"[{thousands}{_GROUPING}]"
    integer = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d\d)*(?:{group}\d{{3}})+)"
    return re.compile(rf"[-+]?(?:{integer}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?", re.ASCII)


_NUMBER_SYNTAX = (
    (".", _compile_number_pattern(".", ","), str.maketrans("", "", "," + _GROUPING)),
    (",", _compile_number_pattern(",", "."), str.maketrans(",", ".", "." + _GROUPING)),
)

_EPOCH, _DAY = datetime(1970, 1, 1), timedelta(days=1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=UTC)
_DATE_PUNCTUATION = re.compile(r"[-/.: ]\d|\d day")
_SECONDS_PER_DAY = 86_400
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_TIME = re.compile(r"(\d{1,9}):([0-5]\d)(?::([0-5]\d))?(\.\d+)?(?: ?([ap])m)?$", re.ASCII | re.IGNORECASE)
_DAY_COUNT = re.compile(r"(-?\d{1,9}) days?", re.ASCII)
_DAY_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y-%m", "%Y/%m", "%m/%Y", "%b %Y", "%B %Y", "%b-%Y", "%b-%y"),
    *(
        day_format.replace("Y", year)
        for day_format in (
            *("%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
            *("%d-%b-%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y"),
        )
        for year in "Yy"
    ),
)
_SWAPPABLE_PREFIXES = {"%d/%m": "%m/%d", "%m/%d": "%d/%m", "%d-%m": "%m-%d", "%m-%d": "%d-%m"}


def is_missing_number(text: str) -> bool:
    """Return True if `text` is a missing value among numbers or dates. Among words it may be a level."""
    return text.lower() in _NUMERIC_MISSING_MARKERS


def is_number(text: str) -> bool:
    return bool(_PLAIN_NUMBER.fullmatch(text) or parse_number(text))


def has_digit(text: str) -> bool:
    return bool(_DIGIT.search(text))


def is_zero_padded(text: str) -> bool:
    return len(text) > 1 and text[0] == "0" and text.isdecimal()


def parse_field(text: str) -> Readings:
    """Return the readings of the stripped `text`; none for a word or a missing value."""
    if _ISO_DAY.match(text):
        try:
            moment = datetime.fromisoformat(text.removesuffix(" UTC"))
        except ValueError:
            return _parse_date_and_time(text)
        return {ISO: (moment - (_UTC_EPOCH if moment.tzinfo else _EPOCH)) / _DAY}
    return parse_number(text) or (_parse_date_and_time(text) if _DATE_PUNCTUATION.search(text) else {})


def parse_number(text: str) -> Readings:
    """Return the value of the stripped `text` under each decimal mark with which it is a number."""
    if _NON_NUMERIC_CHARACTER.search(text) or not text:
        value = _NAMED_NUMBERS.get(text.lower())
        return {} if value is None else dict.fromkeys(DECIMAL_MARKS, value)
    divisor = 1
    if not _PLAIN_NUMBER.fullmatch(text):
        text = text if text.isascii() else text.translate(_TO_ASCII)
        if text[0] + text[-1] == "()":  # accounting notations for a negative number
            text = "-" + text[1:-1]
        elif text[-1] == "-":
            text = "-" + text[:-1]
        if text[-1] == "%":
            text, divisor = text[:-1].rstrip(), 100
        elif match := _CURRENCY.search(text):
            text = text[: match.start()] + text[match.end() :]
    return {
        mark: float(text.translate(translation)) / divisor
        for mark, pattern, translation in _NUMBER_SYNTAX
        if pattern.fullmatch(text)
    }


def _parse_date_and_time(text: str) -> Readings:
    """Return the readings of `text` in days: since 1970 for a date, and since midnight for a time."""
    match = _TIME.search(text) if ":" in text else None
    if match is None:
        return _parse_day(text)
    hours, minutes, seconds, fraction, half_day = match.groups()
    hours = int(hours) % 12 + 12 * (half_day in "pP") if half_day else int(hours)
    time = (3600 * hours + 60 * int(minutes) + int(seconds or 0) + float(fraction or 0)) / _SECONDS_PER_DAY
    if day_text := text[: match.start()].rstrip(" ,T+"):
        return {name: day + time for name, day in _parse_day(day_text).items() if hours <= 24}
    if seconds or half_day:
        return dict.fromkeys(TIME_FORMATS if hours < 24 else [DURATION], time)
    as_minutes = {MINUTES: (60 * hours + int(minutes) + float(fraction or 0)) / _SECONDS_PER_DAY}
    if fraction:
        return as_minutes
    return ({CLOCK: time} if hours < 24 else {}) | as_minutes | {DURATION: time}


@lru_cache(2**15)
def _parse_day(text: str) -> Readings:
    if match := _DAY_COUNT.fullmatch(text):
        return {DURATION: float(match[1])}
    readings = {}
    for day_format in _index_day_formats().get(_get_pattern(text), ()):
        with suppress(ValueError):
            day = datetime.strptime(text, day_format)
            readings[ISO if day_format == "%Y-%m-%d" else day_format] = (day - _EPOCH) / _DAY
    return readings


def _get_pattern(text: str) -> str:
    return re.sub(r"[A-Za-z]+", "a", re.sub(r"\d+", "0", text[:60]))


@cache
def _index_day_formats() -> dict[str, list[str]]:
    """Return the day formats by punctuation pattern, because each attempt of `strptime` is slow."""
    formats = defaultdict(list)
    for day_format in _DAY_FORMATS:
        formats[_get_pattern(_EPOCH.strftime(day_format))].append(day_format)
    return formats


def get_family(format_name: str) -> str:
    return NUMBERS if format_name in DECIMAL_MARKS else TIMES if format_name in TIME_FORMATS else DATES


def count_decimal_votes(format_counts: Counter[Formats]) -> int:
    """Return how many more fields are numbers only with a decimal point than only with a decimal comma."""
    return format_counts[(".",)] - format_counts[(",",)]


def select_decimal_mark(votes: int) -> str | None:
    return None if votes == 0 else "." if votes > 0 else ","


def select_temporal_format(format_counts: Counter[Formats], family: str) -> str | None:
    """Return the format of `family` that matches the most fields, or None if day and month are ambiguous.

    A format whose day and month could be swapped takes precedence, because its fields depend on it.
    """
    coverage: Counter[str] = Counter()
    for formats, count in format_counts.items():
        coverage.update({name: count for name in formats if get_family(name) == family})
    if family == TIMES:
        return max(TIME_FORMATS, key=coverage.__getitem__)
    swappable = [name for name in coverage if name[:5] in _SWAPPABLE_PREFIXES]
    if swappable and not any((name,) in format_counts for name in swappable):
        return None
    return max(sorted(swappable or coverage), key=coverage.__getitem__, default=None)


def swaps_day_and_month(format_name: str, other_name: str | None) -> bool:
    return other_name is not None and _SWAPPABLE_PREFIXES.get(format_name[:5]) == other_name[:5]
