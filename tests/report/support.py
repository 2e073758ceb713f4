"""Real registrations and ledgers with chosen outcomes, written without running an agent."""

from pilot import registrar
from pilot.design.design import Design
from pilot.design.task import TaskSpec
from pilot.files import File
from pilot.ledger.recorder import Payload
from pilot.ledger.trees import tree_payloads
from pilot.outcomes import Study, open_study
from pilot.registry.project import Project
from pilot.task import Task

CHECK = {"name": "tests", "command": ["true"]}
DESIGN = {
    "name": "study",
    "model": "m",
    "arms": {"control": {}, "memory": {"memory": "builtin"}},
    "gateway": {"base_url": "http://127.0.0.1:1"},
    "sandbox": {"backend": "bubblewrap"},
}


def register(root, tasks, parent=None, text="words", **fields):
    """`tasks` is a number of tasks, or each one's name with its own settings."""
    named = {f"task-{n}": {} for n in range(tasks)} if isinstance(tasks, int) else tasks
    amends = parent and {"parent": parent.registration.id, "reason": f"because {text}"}
    design = Design.model_validate(DESIGN | fields | {"amends": amends})
    usual = {"snapshot": ".", "editable": "a", "checks": [CHECK]}
    specs = {n: TaskSpec(**usual | {"prompt": f"{n} {text}"} | own) for n, own in named.items()}
    loaded = [Task(name, spec, {"a": File(b"")}, {}, None, {}) for name, spec in specs.items()]
    draft = registrar.Draft(design, loaded, parent=parent and parent.registration.id)
    return Study(Project(root), registrar.register(Project(root), draft))


def record(study, outcome, text="words", rounds=1, rerun=0):
    """Write every attempt for which `outcome(task, arm)` is not None, and read the study anew."""
    with study.project.write(study.registration, "run") as writer:
        for pair in study.pairs:
            for position, arm in enumerate(pair.arms, 1):
                if result := outcome(pair.task, arm):
                    labels = {"task": pair.task, "arm": arm, "repeat": pair.repeat}
                    labels |= {"position": position, "rerun": rerun}
                    name = f"attempts/{pair.task}/{arm}.{pair.repeat}"
                    with writer.stream(name, labels) as stream:
                        _attempt(stream, result, text, rounds, 100 + 10 * len(arm))
    return open_study(study.registration.id, study.project.root)


def _attempt(stream, outcome, text, rounds, tokens):
    def said(*names, kind="transcript"):
        return {name: Payload(kind, text) for name in names}

    solve = {"session": "solve"}
    session = {"role": "solve", "delivery": "silent", "tools": ["repo_read"]}
    stream.append("session", solve | session, said("system", "prompt"))
    for number in range(1, rounds + 1):
        asked = {"role": "solve", "model": "m", "try": 1, "call_id": f"{stream.name}/{number}"}
        reply = {"request": stream.append("request", solve | asked), "model": "m", "ids": []}
        reply |= {"cost_usd": None, "rehearsal": False, "unsent": False}
        if outcome == "unknown":
            stream.append("reply", reply | {"status": 503, "error": "overloaded", "usage": {}})
            stream.append("finished", {"outcome": outcome, "stop": "gateway-fault"}, said("detail"))
            return
        usage = {"input_tokens": tokens, "cached_input_tokens": 0, "output_tokens": 10}
        stream.append("reply", reply | {"status": 200, "error": None, "usage": usage})
        stream.append("turn", solve | {"round": number, "calls": 1}, said("text"))
        tool = {"name": "repo_read", "toolset": "repo", "ok": True, "invalid": False}
        stream.append("tool", solve | tool | {"blocked": False}, said("arguments", "result"))
    patch = {"patch": Payload("candidate", f"--- a/a\n+++ b/a\n-old\n+{text}\n")}
    candidate = {"edited": True, "out_of_scope": 0, "stop": "answered"}
    stream.append(
        "candidate",
        candidate,
        said("answer", kind="candidate") | patch | tree_payloads("candidate", {}),
    )
    if outcome != "unverified":
        check = {"name": "tests", "by": "harness", "visible": False, "kind": "exit-status"}
        check |= {"passed": outcome == "passed", "reason": "exit"}
        stream.append("check", check, said("output", kind="check"))
    stream.append("finished", {"outcome": outcome, "stop": "answered"})
