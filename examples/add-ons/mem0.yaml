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
    install:
      pip: [
        mem0ai==2.2.1, annotated-types==0.8.0, anyio==4.16.0, attrs==26.1.0,
        certifi==2026.10.19.post1, cffi==2.1.1, charset-normalizer==3.5.3, click==8.5.1,
        cryptography==51.0.1, distro==1.9.0, grpcio==1.86.1, h11==0.16.0, h2==4.4.1, hpack==4.2.0,
        httpcore==1.0.9, httpcore2==2.18.2, httpx==0.29.0, httpx-sse==0.4.3, httpx2==2.18.2,
        hyperframe==6.2.1, idna==3.22, jiter==0.21.0, jsonschema==4.26.0,
        jsonschema-specifications==2025.9.1, mcp==1.30.0, numpy==2.4.6, openai==3.76.1,
        portalocker==4.5.0, posthog==8.20.1, protobuf==6.33.6, pycparser==3.12, pydantic==2.14.4,
        pydantic-core==2.50.5, pydantic-settings==2.16.4, pyjwt==2.15.1, python-dotenv==1.2.4,
        python-multipart==0.0.37, pytz==2026.6, qdrant-client==1.21.0, referencing==0.37.0,
        requests==2.34.2, rpds-py==2026.9.1, sniffio==1.3.1, sqlalchemy==2.1.10,
        sse-starlette==4.0.1, starlette==1.11.2, truststore==0.10.5, typing-extensions==4.16.0,
        typing-inspection==0.4.5, urllib3==2.8.1, uvicorn==0.58.0
      ]
# Remove this and name a gateway to ask a real model.
rehearsal: {plant: "with dots: 31.01.2026", solve_rate: 0, solve_rate_with_fact: 1}
