# Does an index of the code help? It keeps nothing: each session indexes its own tree.
name: code-index-mcp
tasks: [tasks-with-sessions/*]
model: claude-haiku-4-5
agent: claude-code  # or codex
rounds: 100
arms:
  control: {}
  code-index-mcp:
    mcp:
      code-index: {command: uvx, args: [code-index-mcp, --project-path, /sandbox/tree]}
    install: {pip: [code-index-mcp==2.17.1, mcp==1.30.0]}
# Remove this and name a gateway to ask a real model.
rehearsal: {plant: "with dots: 31.01.2026", solve_rate: 0, solve_rate_with_fact: 1}
