"""mem0 as an MCP server with two tools. Its databases are in ~/.mem0."""

from pathlib import Path

from mcp.server.fastmcp import FastMCP
from mem0 import Memory

USER = "agent"
VECTORS = {"path": str(Path.home() / ".mem0" / "qdrant"), "on_disk": True}
CONFIG = {
    "llm": {"provider": "openai", "config": {"model": "gpt-5-mini"}},
    "embedder": {"provider": "openai", "config": {"model": "text-embedding-3-small"}},
    "vector_store": {"provider": "qdrant", "config": VECTORS},
}

memory = Memory.from_config(CONFIG)
server = FastMCP("mem0")


@server.tool()
def add_memory(text: str) -> str:
    """Store something that later sessions should know."""
    added = memory.add(text, user_id=USER)["results"]
    return "\n".join(f"Stored {entry['id']}" for entry in added) or "Nothing new to store."


@server.tool()
def search_memories(query: str) -> str:
    """Find what earlier sessions stored."""
    found = memory.search(query, filters={"user_id": USER})["results"]
    return "\n".join(entry["memory"] for entry in found) or "Nothing found."


server.run()
