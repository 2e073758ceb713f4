# Does claude-mem help? Run ./fetch-claude-mem first. It needs node 20, so build the task on
# Debian 13: see README.md.
name: claude-mem
tasks: [tasks-with-sessions/*]
model: claude-haiku-4-5
agent: claude-code
rounds: 100
arms:
  control: {}
  claude-mem:
    plugins: [plugins/claude-mem]
    install: {npm: [bun@1.3.5, zod@4.4.3, shell-quote@1.9.0]}
    # It takes its gateway from this file, not from the environment. Its worker must be up before
    # the agent starts, as it is in daily use, or the session is silently given no memories.
    setup: |
      mkdir -p ~/.claude-mem; cd ~/.claude-mem
      printf 'ANTHROPIC_BASE_URL=%s\nANTHROPIC_API_KEY=unused\n' "$PILOT_SIDE_URL" > .env
      rm -f worker.pid spawn.lock supervisor.json
      bun ~/.pilot/plugins/claude-mem/scripts/worker-service.cjs start
    # Its hooks are asynchronous, so its worker needs time after the agent has ended.
    finish: sleep 20
    agent:
      preset: claude-code
      env:
        CLAUDE_MEM_MODEL: claude-haiku-4-5
        CLAUDE_MEM_TIER_ROUTING_ENABLED: "false"
        CLAUDE_MEM_CHROMA_ENABLED: "false"  # It would download a model.
        DO_NOT_TRACK: "1"
    side_models: [claude-haiku-4-5]
    keep: [~/.claude-mem]
# Remove this and name a gateway to ask a real model.
# The delay lets its hooks run, which Claude Code abandons when it ends.
rehearsal: {plant: "with dots: 31.01.2026", solve_rate: 0, solve_rate_with_fact: 1, latency_ms: 5000}
