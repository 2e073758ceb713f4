"""Take the public facts about add-ons out of a registration and its ledger."""

from dataclasses import replace

from pilot.addons.kinds import counted
from pilot.analysis.evidence import AddOnName, AddOnRow, Stage
from pilot.study import Study


def with_addons(stage: Stage, study: Study) -> Stage:
    """The stage that was gathered from `study`, with each arm's add-ons and what became of them."""
    names = {
        arm: [AddOnName(kind, packed.name) for _, kind, packed in counted(study.registration, arm)]
        for arm in study.design.arms
    }
    rows = [
        replace(row, addons=[AddOnRow(it.kind, it.name, it.arrived, it.used) for it in own.addons])
        for row, own in zip(stage.attempts, study.attempts, strict=True)
    ]
    plan = replace(stage.plan, addons={arm: own for arm, own in names.items() if own})
    return replace(stage, plan=plan, attempts=rows)
