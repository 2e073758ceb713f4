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
    install:
      pip: [
        code-index-mcp==2.17.1, annotated-types==0.8.0, anyio==4.16.0, attrs==26.1.0,
        certifi==2026.10.19.post1, cffi==2.1.1, click==8.5.1, cryptography==51.0.1, h11==0.16.0,
        httpcore==1.0.9, httpx==0.29.0, httpx-sse==0.4.3, idna==3.22, jsonschema==4.26.0,
        jsonschema-specifications==2025.9.1, mcp==1.30.0, msgpack==1.2.4, pathspec==1.1.1,
        pycparser==3.12, pydantic==2.14.4, pydantic-core==2.50.5, pydantic-settings==2.16.4,
        pyjwt==2.15.1, python-dotenv==1.2.4, python-multipart==0.0.37, referencing==0.37.0,
        rpds-py==2026.9.1, sse-starlette==4.0.1, starlette==1.11.2, tree-sitter==0.27.0,
        tree-sitter-c-sharp==0.25.0, tree-sitter-java==0.23.5, tree-sitter-javascript==0.25.0,
        tree-sitter-kotlin==1.1.0, tree-sitter-rust==0.24.2, tree-sitter-typescript==0.23.2,
        tree-sitter-zig==1.1.2, typing-extensions==4.16.0, typing-inspection==0.4.5,
        uvicorn==0.58.0, watchdog==7.1.1
      ]
# Remove this and name a gateway to ask a real model.
rehearsal: {plant: "with dots: 31.01.2026", solve_rate: 0, solve_rate_with_fact: 1}
