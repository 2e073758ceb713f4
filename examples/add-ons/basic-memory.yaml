# Does basic-memory help? It needs Python 3.12 or later, so build the task on Debian 13: see README.md.
name: basic-memory
tasks: [tasks-with-sessions/*]
model: claude-haiku-4-5
agent: claude-code  # or codex
rounds: 100
arms:
  control: {}
  basic-memory:
    mcp:
      basic-memory:
        command: uvx
        args: [basic-memory, mcp]
        env:
          BASIC_MEMORY_AUTO_UPDATE: "false"
          BASIC_MEMORY_NO_PROMOS: "1"
          BASIC_MEMORY_SEMANTIC_SEARCH_ENABLED: "false"  # It would download a model.
          FASTMCP_CHECK_FOR_UPDATES: "off"
    keep: [~/basic-memory, ~/.basic-memory]
    install: {pip: [basic-memory==0.24.1]}
# Remove this and name a gateway to ask a real model.
rehearsal: {plant: "with dots: 31.01.2026", solve_rate: 0, solve_rate_with_fact: 1}
