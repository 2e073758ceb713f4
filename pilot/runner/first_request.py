"""Start an arm's scored session, and end it at its first request, which is never sent."""

from collections.abc import Mapping
from itertools import count

from pilot.addons.addon import FirstRequest
from pilot.addons.watch import read_request
from pilot.agents.session import BudgetSpent, Services
from pilot.errors import Fault
from pilot.ledger.event import Event
from pilot.ledger.events import RequestSent
from pilot.ledger.recorder import Payload
from pilot.runner.attempt import Slot, run_scored_session
from pilot.study import Study
from pilot.study.frozen import FrozenTask


class _NoBudget:
    """A Recorder that keeps the first request, and allows none."""

    def __init__(self) -> None:
        self.request: FirstRequest | None = None
        self._numbers = count(1)

    def append(
        self, event: Event, payloads: Mapping[str, Payload] | None = None, *, durable: bool = False
    ) -> int:
        if isinstance(event, RequestSent):
            if event.role == "solve" and self.request is None:
                self.request = read_request(event, payloads or {})
            raise BudgetSpent
        return next(self._numbers)


def first_request(services: Services, task: FrozenTask, arm: str) -> FirstRequest | None:
    """None if the agent made none, or an add-on called a model first. Raises a run's Faults."""
    recorder = _NoBudget()
    store = services.registration.first_store(arm, task.name)
    run_scored_session(services, Slot(task, arm, store), recorder)
    return recorder.request


def require_arrival(study: Study, services: Services) -> None:
    """Before a study's first model call, so that no arm spends for a pair that cannot be fair."""
    design = study.design
    if study.requests or not study.tasks or not any(study.registration.private.addons.values()):
        return
    for name in (name for name, arm in design.arms.items() if arm.agent):
        try:
            first_request(services, next(iter(study.tasks.values())), name)
        except Fault as fault:
            raise type(fault)(f"arms.{name}: {fault}. No model was called", True) from None
