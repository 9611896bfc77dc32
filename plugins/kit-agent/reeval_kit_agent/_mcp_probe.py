"""Lists the tools of a streamable-HTTP MCP server. This file runs in the sandbox, on Python 3.6 or newer.

It reads `{"url", "headers"}` on stdin, and prints the `tools/list` result or exits 1 with the reason.
"""

import http.client
import json
import sys
import urllib.error
import urllib.parse
import urllib.request
from typing import Any, Dict, Optional  # noqa: UP035

Data = Dict[str, Any]  # noqa: UP006
MaybeData = Optional[Data]  # noqa: UP045


def post(url: str, headers: Data, method: str, params: MaybeData) -> Data:
    """Send a request, or with no `params` a notification, and return its result."""
    message = {"jsonrpc": "2.0", "method": method, **({} if params is None else {"id": method, "params": params})}
    try:
        reply = urllib.request.urlopen(urllib.request.Request(url, json.dumps(message).encode(), headers))
    except urllib.error.HTTPError as error:
        if error.code not in (307, 308) or not error.headers["location"]:
            raise
        return post(urllib.parse.urljoin(url, error.headers["location"]), headers, method, params)
    with reply:
        if reply.headers["mcp-session-id"]:
            headers["mcp-session-id"] = reply.headers["mcp-session-id"]
        if params is None:
            return {}
        answer = read_events(reply, method) if "event-stream" in reply.headers.get_content_type() else json.load(reply)
    if not isinstance(answer, dict) or not isinstance(answer.get("result"), dict):
        raise ValueError("it answered " + method + " with " + json.dumps(answer)[:500])
    return dict(answer["result"])


def read_events(reply: Any, id: str) -> Any:
    data = b""
    for line in reply:
        if line.startswith(b"data:"):
            data += line[5:]
        elif not line.strip():
            message, data = json.loads(data.decode().strip() or "{}"), b""
            if isinstance(message, dict) and message.get("id") == id:
                return message
    raise ValueError("its event stream ended with no answer")


def main() -> None:
    server = json.load(sys.stdin)
    url = server["url"]
    headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
    headers.update({"user-agent": "reeval"}, **server["headers"])
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "reeval", "version": "1"}}
    try:
        greeting = post(url, headers, "initialize", hello)
        headers["mcp-protocol-version"] = str(greeting.get("protocolVersion", hello["protocolVersion"]))
        post(url, headers, "notifications/initialized", None)
        has_tools = "tools" in greeting.get("capabilities", {})
        json.dump(post(url, headers, "tools/list", {}) if has_tools else {}, sys.stdout)
    except (OSError, ValueError, RecursionError, http.client.HTTPException) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
