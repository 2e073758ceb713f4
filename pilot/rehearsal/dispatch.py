"""Who answers a request."""

from pilot.rehearsal import solver
from pilot.rehearsal.request import Request, Turn
from pilot.rehearsal.stage import Stage

STAND_INS = (solver.respond,)
"""Tried in order. Each returns None for a request that is not meant for it."""


def respond(request: Request, stage: Stage) -> Turn:
    for stand_in in STAND_INS:
        if (turn := stand_in(request, stage)) is not None:
            return turn
    return Turn("This is pilot's rehearsal gateway. The request matches none of its tasks.")
