"""The version of the harness, and of the records that it stores."""

__version__ = "0.1.0"
FORMAT = 1
