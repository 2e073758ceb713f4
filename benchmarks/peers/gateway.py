"""A chat-completions server that does as little as it can: `gateway.py CALLS LATENCY_S`.

It prints its port. Each episode is asked for CALLS tool calls, and then gets an answer.
`GET /count` tells how many model calls it has served since it was last asked.
"""

import asyncio
import json
import re
import sys

CALLS, LATENCY_S = int(sys.argv[1]), float(sys.argv[2])
served = 0


def reply(request):
    done = request.count(b'"tool_call_id"')
    message = {"role": "assistant", "content": "Done."}
    if done < CALLS:
        function = {"name": "repo_read", "arguments": json.dumps({"path": f"{done}.txt"})}
        call = {"id": f"call_{done}", "type": "function", "function": function}
        message = {"role": "assistant", "content": None, "tool_calls": [call]}
    tokens = len(request) // 4
    finish = "tool_calls" if done < CALLS else "stop"
    return {
        "id": f"chatcmpl-{served}",
        "object": "chat.completion",
        "created": 0,
        "model": "mock",
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {"prompt_tokens": tokens, "completion_tokens": 20, "total_tokens": tokens + 20},
    }


async def serve(reader, writer):
    global served
    try:
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            if head.startswith(b"GET"):
                answer, served = served, 0
            else:
                length = int(re.search(rb"(?i)content-length: *(\d+)", head)[1])
                request = await reader.readexactly(length)
                served += 1
                answer = reply(request)
                await asyncio.sleep(LATENCY_S)
            body = json.dumps(answer).encode()
            headers = b"content-type: application/json\r\ncontent-length: %d" % len(body)
            writer.write(b"HTTP/1.1 200 OK\r\n%s\r\n\r\n%s" % (headers, body))
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def main():
    server = await asyncio.start_server(serve, "127.0.0.1", 0, backlog=1024, limit=1 << 22)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


asyncio.run(main())
