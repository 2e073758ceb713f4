# Does mcp-memory-service help?
name: mcp-memory-service
tasks: [tasks-with-sessions/*]
model: claude-haiku-4-5
agent: claude-code  # or codex
rounds: 100
arms:
  control: {}
  mcp-memory-service:
    mcp:
      memory-service:
        command: memory
        args: [server]
        env:
          MCP_MEMORY_BASE_DIR: /home/sandbox/.mcp-memory
          MCP_MEMORY_STORAGE_BACKEND: sqlite_vec
          MCP_EXTERNAL_EMBEDDING_URL: http://127.0.0.1:18642/side/v1/embeddings
          MCP_EXTERNAL_EMBEDDING_MODEL: text-embedding-3-small
          MCP_MDNS_ENABLED: "false"
          MCP_MEMORY_ONNX_ALLOW_DOWNLOAD: "0"
    side_models: [text-embedding-3-small]
    keep: [~/.mcp-memory]
    install: {pip: [mcp-memory-service==12.4.0]}
# Remove this and name a gateway to ask a real model.
rehearsal: {plant: "with dots: 31.01.2026", solve_rate: 0, solve_rate_with_fact: 1}
