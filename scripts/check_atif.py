"""Export every stored study as ATIF, and hold each file to Harbor's own validator: `make atif`."""

import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

from harbor.utils.trajectory_validator import TrajectoryValidator

from pilot.study import Study
from pilot.study.project import Project
from pilot.study.trajectories import TrajectoryExporter

REPOSITORY = Path(__file__).parents[1]


def export_all(out: Path) -> list[Path]:
    roots = [REPOSITORY, *sorted(REPOSITORY.glob("tests/releases/*/*/project"))]
    paths = []
    for project in map(Project, roots):
        for registration in project.all():
            study = Study(project, registration)
            exporter = TrajectoryExporter(study)
            for attempt in study.attempts:
                paths += exporter.write(attempt, out / registration.id)
    return paths


def main() -> int:
    validator, accepted = TrajectoryValidator(), Counter[str]()
    with tempfile.TemporaryDirectory() as out:
        paths = export_all(Path(out))
        for path in paths:
            trajectory = json.loads(path.read_bytes())
            if validator.validate(path):
                accepted[trajectory["agent"]["name"]] += 1
            else:
                print(path, *validator.errors, sep="\n  ")
    trajectory["steps"][0]["step_id"] = 2
    assert not validator.validate(trajectory), "the validator accepts a spoiled trajectory"
    print(f"Harbor accepts {accepted.total()} of {len(paths)} trajectories: {dict(accepted)}")
    return int(accepted.total() < len(paths))


if __name__ == "__main__":
    sys.exit(main())
