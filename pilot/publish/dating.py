"""What the timestamp tokens among some evidence show."""

from datetime import datetime
from pathlib import Path

from pilot.publish import timestamps
from pilot.publish.argument import Argument
from pilot.publish.timestamps import Trust

DATED = "Each timestamp is for these bytes, and signed by an authority that you trust."


class Dating:
    def __init__(self, argument: Argument, trust: Trust | None) -> None:
        self._argument = argument
        self._trust = trust
        self._claim = argument.claim(DATED)
        self._tokens = 0

    def check(self, token: Path, stamped: Path, what: str) -> datetime | None:
        """The token's time, if a trusted authority vouches for it."""
        self._tokens += 1
        if not self._trust:
            self._claim.unchecked = "give the authority's root certificate with --trust-root FILE"
        if not timestamps.available():
            return None
        with self._claim.reading(token):
            time = timestamps.check_token(token, stamped.read_bytes(), self._trust)
            found = {"of": what, "time": time.isoformat(), "trusted": bool(self._trust)}
            self._argument.timestamps.append(found)
            if self._trust:
                self._argument.notes.append(f"{what} existed by {time:%Y-%m-%d %H:%M:%S} UTC.")
                return time
        return None

    def registration(
        self, id: str, name: str, token: Path, stamped: Path, named: bool | None
    ) -> datetime | None:
        """`named` is whether the first run names a token, and None before any run."""
        time, why = None, ""
        if token.is_file():
            time = self.check(token, stamped, f"The registration of {name}")
            why = "" if time else ": its token has not been verified against a trust root"
            if named is False:
                time, why = None, ": its first run names no token, so this one may have come later"
        if time is None:
            self._argument.notes.append(f"{name} is not independently timestamped{why}.")
        if id == self._argument.registration:
            self._argument.timestamped = time is not None
        return time

    def close(self) -> None:
        if self._tokens:
            return
        if self._trust:
            self._claim.problems.append(f"there is no token to check against {self._trust.path}")
        else:
            self._claim.unchecked = "there is none"
