name: demo
question: Does pilot's pipeline carry a planted fact through memory?
seed: 7
tasks: [tasks/*]
model: stand-in-solver
rehearsal: {solve_rate: 0.3, solve_rate_with_fact: 0.9}
sandbox: {backend: $backend}
arms:
  control: {}
  memory: {memory: builtin, intake: true, delivery: look}
review:
  reviewers: [stand-in-reviewer-a, stand-in-reviewer-b]
  adjudicator: stand-in-adjudicator
