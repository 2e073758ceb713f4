# The memory arm gets a copy of its earlier store. Nothing tells it to look, and it does not.
name: continuation
amends:
  parent: retry
  reason: To see whether a later session turns to memory unprompted.
  continuation:
    prompt: Say whether this change agrees with the project's earlier decisions.
    candidate: control
question: Does a memory store raise verified success?
seed: 7
model: stand-in-solver
sandbox: {backend: bubblewrap}
tools: [repo_list, repo_read, repo_search, repo_replace, archive_search, archive_open]
arms:
  control: {}
  memory: {memory: builtin}
rehearsal: {consult_rate: 0}
