"""Which agent an arm uses."""

from pilot.agents.loop import ConstrainedLoop
from pilot.agents.session import Agent
from pilot.design.arm import Arm


def agent_for(arm: Arm) -> Agent:
    if arm.agent is None:
        return ConstrainedLoop()
    from pilot.agents.external.agent import ExternalProgram

    return ExternalProgram(arm.agent)
