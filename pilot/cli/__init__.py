"""Thin commands: parse, call the library, print. Heavy imports stay inside each command."""
