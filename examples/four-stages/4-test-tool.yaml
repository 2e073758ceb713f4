# With no list of tools, repo_test is offered too. The stand-in always applies the solution.
name: test-tool
amends:
  parent: continuation
  reason: So far no attempt could run a test.
question: Does a memory store raise verified success?
seed: 7
model: stand-in-solver
sandbox: {backend: bubblewrap}
tasks: [citations, ../../tasks/split-bill]
rounds: 10
arms:
  control: {}
  memory: {memory: builtin, intake: true}
review:
  reviewers: [stand-in-reviewer-a, stand-in-reviewer-b]
  adjudicator: stand-in-adjudicator
rehearsal: {solve_rate: 1}
