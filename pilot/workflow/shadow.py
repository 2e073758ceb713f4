"""`pilot shadow`: enrol each commit made since registration, and run it before the next."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from pilot.design.design import Enrolment
from pilot.errors import BadInput, Fault, PilotError
from pilot.ledger.events import TaskEnrolled, TaskExcluded
from pilot.ledger.holding import hold
from pilot.ledger.recorder import Recorder
from pilot.register.compatibility import check_tasks
from pilot.register.enrol import enrol
from pilot.rehearsal.study import gateway_for, side_stand_in
from pilot.runner import run as runner
from pilot.runner.attempt import Slot
from pilot.runner.executor import Executor, images_of, this_machine
from pilot.study import Study
from pilot.study.frozen import task_fingerprint
from pilot.study.task import Task
from pilot.study.task_folders import load_task
from pilot.tasks.importers.branch import commits_after, head_of, outside_the_rule, patch_id
from pilot.tasks.importers.from_repository import import_repository
from pilot.tasks.importers.importing import ImportOptions
from pilot.tasks.importers.repository import Commit
from pilot.workflow.claims import StudyRemote, remote_of
from pilot.workflow.saved_images import load_images, save_images

GROUP = "shadowed"
"""Every task's group. The importer's is the folder's name, which differs between machines."""


@dataclass(frozen=True)
class ShadowOptions:
    repository: Path | None = None
    """Where the repository is on this machine, if not where it was registered."""
    images: Path | None = None
    take_over: bool = False
    grace_s: float | None = None


def shadow(study: Study, options: ShadowOptions, say: Callable[[str], None]) -> Study:
    """Returns the study as it then stands. Whatever stops it, the same call resumes."""
    rule, name = study.design.enrolment, study.registration.name
    if not (rule and rule.repository and rule.branch and rule.after):
        raise BadInput(f"{name} registered no 'enrolment.repository'; run: pilot run {name}")
    study.registration.check()
    repository = options.repository or study.project.root / rule.repository
    if not repository.is_dir():
        raise BadInput(f"{repository}: no such folder; say where it is with --repository")
    with hold(study.registration.folder):
        head = head_of(repository, rule.branch)
        remote = remote_of(study, repository, rule.after)
        work = _Shadowing(study.refreshed(), rule, repository, remote, options, say)
        new = work.unseen(commits_after(repository, head, rule.after))
        if new or work.is_unsettled:
            # Whatever a rebase took off the branch was there before the registration.
            replaced = commits_after(repository, rule.after, head)
            with remote.claimed(options.take_over) if remote else nullcontext():
                work.take(new, replaced)
        return study.refreshed()


def has_work_left(study: Study) -> bool:
    """Whether an enrolled task has yet to run or to be checked."""
    due = any(attempt.stop.pending or attempt.awaits_checks for attempt in study.attempts)
    return due and study.stopped != "stopping-rule"


@dataclass
class _Shadowing:
    study: Study
    rule: Enrolment
    repository: Path
    remote: StudyRemote | None
    options: ShadowOptions
    say: Callable[[str], None]

    @property
    def is_unsettled(self) -> bool:
        due = has_work_left(self.study) and not self.study.stopped
        return due or not self.study.ledger.sealed or bool(self.remote and self.remote.is_ahead)

    @property
    def _is_open(self) -> bool:
        return not self.study.stopped and len(self.study.tasks) < self.rule.target

    def unseen(self, commits: list[Commit]) -> list[Commit]:
        seen = {event.commit for event in self._records()}
        return [commit for commit in commits if commit.id not in seen] if self._is_open else []

    def take(self, commits: list[Commit], replaced: list[Commit]) -> None:
        older = {patch_id(self.repository, it): "one from before registration" for it in replaced}
        self._run()
        with tempfile.TemporaryDirectory(prefix="pilot-shadow-") as scratch:
            for commit in commits:
                # A look needs every earlier task's result, so none is enrolled past one that waits.
                if not self._is_open or any(it.stop.pending for it in self.study.attempts):
                    return
                known = older | {it.patch_id: it.task for it in reversed(self._records())}
                if self._record(commit, known, Path(scratch)):
                    self._run()

    def _records(self) -> list[TaskEnrolled | TaskExcluded]:
        study = self.study
        return [*study.events("enrolment", TaskEnrolled), *study.events("enrolment", TaskExcluded)]

    def _record(self, commit: Commit, known: dict[str | None, str], scratch: Path) -> bool:
        """Enrol a commit or say why not, in one record, so that a kill leaves no half."""
        name, patch = f"commit-{commit.id[:12]}", patch_id(self.repository, commit)
        if patch and patch in known:
            made: Task | str = f"it is the same change as {known[patch]}, by its patch id"
        else:
            made = outside_the_rule(commit, self.rule.paths) or self._task(commit, name, scratch)
        with self.study.locked("shadow") as (study, writer):
            if isinstance(made, Task):
                enrol(study, writer, [made], commit.id, patch)
            else:
                with writer.stream("enrolment") as stream:
                    stream.append(TaskExcluded(name, made, commit.id, patch), durable=True)
        self.study = self.study.refreshed()
        self.say(f"Enrolled {name}." if isinstance(made, Task) else f"Excluded {name}: {made}")
        return isinstance(made, Task)

    def _task(self, commit: Commit, name: str, scratch: Path) -> Task | str:
        """The task, or why the commit cannot be one."""
        study, options = self.study, ImportOptions(check=self.rule.check)
        (result,) = import_repository(
            self.repository, scratch, study.design.sandbox, commits=[commit.id], options=options
        ).results
        if result.status == "unknown":
            raise PilotError(f"{name} is left for the next run: {result.reason}")
        if not result.folder:
            return str(result.reason)
        if flag := next((note for note in result.notes if note.startswith("flagged: ")), None):
            return f"its prompt is unfair: {flag.removeprefix('flagged: ')}"
        try:
            task = load_task(result.folder)
            # A rebase can lower a commit's depth, so the order is that of enrolment.
            place = {"group": GROUP, "order": len(study.tasks) + 1}
            task = replace(task, name=name, spec=task.spec.model_copy(update=place))
            check_tasks(study.design, [task])
        except BadInput as error:
            return str(error)
        known = {it.manifest.fingerprint: it.name for it in study.tasks.values()}
        same = known.get(task_fingerprint(task))
        return f"it has the prompt and snapshot of {same}" if same else task

    def _run(self) -> None:
        study = self.study
        if folder := self.options.images:
            images = sorted(filter(None, images_of(study)))
            load_images(images, folder)
            save_images(images, folder)
        runner.run(study.project, study.registration, self._executor, 1, self.options.grace_s)
        self.study = study.refreshed()

    @contextmanager
    def _executor(self, study: Study) -> Iterator[Executor]:
        with (
            gateway_for(study) as settings,
            this_machine(study, settings, side_stand_in) as machine,
        ):

            def attempt(slot: Slot, recorder: Recorder) -> Fault | None:
                # If this machine is lost, the next finds an attempt that began, as after a kill.
                if self.remote:
                    self.remote.renew(f"Claim {slot.task.name}/{slot.arm}")
                return machine.attempt(slot, recorder)

            yield replace(machine, attempt=attempt)
