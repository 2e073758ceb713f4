"""Tables as spreadsheets save them, and the numbers and dates in their cells."""

from pilot.sheets.dates import Dates, Moment
from pilot.sheets.numbers import Numbers
from pilot.sheets.table import NoHeader, Table, column_key, open_text

__all__ = ["Dates", "Moment", "NoHeader", "Numbers", "Table", "column_key", "open_text"]
