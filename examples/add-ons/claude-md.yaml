# Does a CLAUDE.md that the agent updates help?
name: claude-md
tasks: [tasks-with-sessions/*]
model: claude-haiku-4-5
agent: claude-code
rounds: 100
arms:
  control: {}
  claude-md:
    instructions: Write what later sessions should know in CLAUDE.md.
    keep: [CLAUDE.md]
# Remove this and name a gateway to ask a real model.
rehearsal: {plant: "with dots: 31.01.2026", solve_rate: 0, solve_rate_with_fact: 1}
