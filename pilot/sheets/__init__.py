"""Tables as spreadsheets save them, and the numbers and dates in their cells."""

from pilot.sheets.dates import DateReader, Moment
from pilot.sheets.numbers import NumberReader
from pilot.sheets.table import NoHeader, Sheet, column_key, open_text

__all__ = ["DateReader", "Moment", "NoHeader", "NumberReader", "Sheet", "column_key", "open_text"]
