# Does Serena help?
name: serena
tasks: [tasks-with-sessions/*]
model: claude-haiku-4-5
agent: claude-code  # or codex
rounds: 100
arms:
  control: {}
  serena:
    mcp:
      serena:
        command: serena
        args: [
          start-mcp-server, --project, .,
          --enable-web-dashboard, "false", --open-web-dashboard, "false",
          # Its default is one tool that takes Python, which a real model can write and the stand-in cannot.
          --agent-interface, tools,
        ]
        env: {SERENA_USAGE_REPORTING: "false"}
    keep: [.serena]
    install: {pip: [serena-agent==2.1.0]}
# Remove this and name a gateway to ask a real model.
rehearsal: {plant: "with dots: 31.01.2026", solve_rate: 0, solve_rate_with_fact: 1}
