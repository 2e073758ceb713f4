"""Which agent an arm uses."""

from pilot.agents.loop import ConstrainedLoop
from pilot.agents.session import Agent
from pilot.design.arm import Arm


def agent_for(arm: Arm) -> Agent:
    return ConstrainedLoop()
