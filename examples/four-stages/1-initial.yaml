# The stand-in looks around for longer than the rounds allow, and never gets to an edit.
name: initial
question: Does a memory store raise verified success?
seed: 7
model: stand-in-solver
sandbox: {backend: bubblewrap}
tasks: [citations, ../../tasks/split-bill]
rounds: 5
tools: [repo_list, repo_read, repo_search, repo_replace, archive_search, archive_open]
arms:
  control: {}
  memory: {memory: builtin, intake: true}
rehearsal: {explore_rounds: 20}
