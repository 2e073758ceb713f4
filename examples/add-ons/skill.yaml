# Does a skill help?
name: skill
tasks: [tasks/*]
model: claude-haiku-4-5
agent: claude-code  # or codex
arms:
  control: {}
  skill:
    skills: [skills/dates]
# Remove this and name a gateway to ask a real model.
rehearsal: {plant: "with dots: 31.01.2026", solve_rate: 0, solve_rate_with_fact: 1}
