# Does Claude Code's own memory help?
name: auto-memory
tasks: [tasks-with-sessions/*]
model: claude-haiku-4-5
agent: claude-code
rounds: 100
arms:
  control: {}
  auto-memory:
    own_memory: true
# Remove this and name a gateway to ask a real model.
rehearsal: {plant: "with dots: 31.01.2026", solve_rate: 0, solve_rate_with_fact: 1}
