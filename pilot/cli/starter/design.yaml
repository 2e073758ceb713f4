# Paths are relative to this file. Every key is described in docs/reference/design.md.
name: memory-vs-control
question: Does a memory store raise verified success?
seed: 7
tasks: [tasks/*]
model: your-model
gateway:
  base_url: http://127.0.0.1:8080/v1
  dialect: openai-chat            # or anthropic-messages, openai-responses
  api_key_env: GATEWAY_KEY        # the variable's name; the key itself is never stored
sandbox: {backend: $backend}
arms:
  control: {}
  memory: {memory: builtin, intake: true}
