# Does mem0 help? It is a library, so servers/mem0_server.py offers it as two tools.
name: mem0
tasks: [tasks-with-sessions/*]
model: claude-haiku-4-5
agent: claude-code  # or codex
rounds: 100
arms:
  control: {}
  mem0:
    mcp:
      mem0:
        command: python3
        args: [servers/mem0_server.py]
        env:
          OPENAI_BASE_URL: http://127.0.0.1:18642/side/v1
          OPENAI_API_KEY: unused
          MEM0_TELEMETRY: "False"
    side_models: [gpt-5-mini, text-embedding-3-small]
    keep: [~/.mem0]
    install: {pip: [mem0ai==2.2.1, mcp==1.30.0]}
# Remove this and name a gateway to ask a real model.
rehearsal: {plant: "with dots: 31.01.2026", solve_rate: 0, solve_rate_with_fact: 1}
