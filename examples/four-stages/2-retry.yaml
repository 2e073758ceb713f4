# The same stand-in, which now stops looking around when it is told how many rounds are left.
name: retry
amends:
  parent: initial
  reason: Every attempt used up its rounds without an edit.
question: Does a memory store raise verified success?
seed: 7
model: stand-in-solver
sandbox: {backend: bubblewrap}
rounds: 10
reminder: true
tools: [repo_list, repo_read, repo_search, repo_replace, archive_search, archive_open]
arms:
  control: {}
  memory: {memory: builtin, intake: true}
rehearsal: {explore_rounds: 20}
