"""The floor: a bare httpx loop that records nothing. `floor.py URL EPISODES JOBS FILES`."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

url, episodes, jobs, files = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4])
PARAMETERS = {"type": "object", "properties": {"path": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "repo_read", "parameters": PARAMETERS}}]


def episode(number):
    messages = [{"role": "user", "content": f"Read the files, episode {number}."}]
    while True:
        body = {"model": "mock", "messages": messages, "tools": TOOLS}
        message = client.post(f"{url}/chat/completions", json=body).json()["choices"][0]["message"]
        if not message.get("tool_calls"):
            return
        messages.append(message)
        for call in message["tool_calls"]:
            text = (files / json.loads(call["function"]["arguments"])["path"]).read_text()
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": text})


with httpx.Client(timeout=300) as client, ThreadPoolExecutor(jobs) as pool:
    list(pool.map(episode, range(episodes)))
