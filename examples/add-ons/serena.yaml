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
    # It would download its language server, so that is installed too. This one is for Python.
    install: {pip: [serena-agent==2.1.0], npm: [pyright@1.1.403]}
    setup: |
      mkdir -p ~/.serena
      printf '%s\n' 'projects: []' 'ls_specific_settings:' '  python:' \
        '    ls_path: /usr/local/bin/pyright-langserver' > ~/.serena/serena_config.yml
# Remove this and name a gateway to ask a real model.
rehearsal: {plant: "with dots: 31.01.2026", solve_rate: 0, solve_rate_with_fact: 1}
