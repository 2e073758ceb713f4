# Does an AGENTS.md help? Claude Code reads it only where there is no CLAUDE.md.
name: agents-md
tasks: [tasks/*]
model: claude-haiku-4-5
agent: claude-code  # or codex
arms:
  control:
    repo: {CLAUDE.md: null, AGENTS.md: null}
  agents-md:
    repo: {CLAUDE.md: null, AGENTS.md: variants/AGENTS.md}
# Remove this and name a gateway to ask a real model.
rehearsal: {plant: "with dots: 31.01.2026", solve_rate: 0, solve_rate_with_fact: 1}
