"""Stands in for the agents that can't be run without their makers' services. It runs in the sandbox.

Named `cursor-agent`, it prints Cursor's stream-json events. Under any other name it speaks the Agent Client
Protocol as fx does. It performs the fake harness's steps, which $SCRIPT holds as JSON, and two of its own:
`send` prints a message as it is, and `stop` gives the turn's stop reason.
"""

import json
import os
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

HOME = Path.home()
SCRIPT = json.loads(os.environ.get("SCRIPT", "[[]]"))


def send(**message):
    print(json.dumps(message), flush=True)


def note(**facts):
    with (HOME / "heard.jsonl").open("a") as file:
        print(json.dumps(facts), file=file)


def steps(resumed):
    """The next turn's steps. Only a resumed conversation knows how many turns it has had."""
    count = HOME / "turns"
    turn = int(count.read_text()) if resumed else 0
    count.write_text(str(turn + 1))
    for number, step in enumerate(SCRIPT[min(turn, len(SCRIPT) - 1)]):
        yield f"call-{turn}-{number}", *next(iter(step.items()))


def shell(command):
    return subprocess.run(command, shell=True, capture_output=True, errors="replace", stdin=subprocess.DEVNULL)


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def call_server(server, tool):
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool}})
    done = subprocess.run([server["command"], *server["args"]], input=request + "\n", capture_output=True, text=True)
    return json.loads(done.stdout)["result"]["content"][0]["text"]


def cursor():
    def call(id, tool, args, perform):
        send(type="tool_call", subtype="started", call_id=id, tool_call={tool: {"args": args}})
        send(type="tool_call", subtype="completed", call_id=id, tool_call={tool: {"args": args, "result": perform()}})

    def run(command):
        done = shell(command)
        outcome = "failure" if done.returncode else "success"
        return {outcome: {"exitCode": done.returncode, "stdout": done.stdout, "stderr": done.stderr}}

    note(prompt=len(sys.stdin.read()))
    send(type="system", subtype="init", session_id="chat-1", model="Auto")
    for id, kind, value in steps("chat-1" in sys.argv):
        if kind == "reply":
            send(type="assistant", message={"role": "assistant", "content": [{"type": "text", "text": value}]})
        elif kind == "exec":
            call(id, "shellToolCall", {"command": value}, lambda value=value: run(value))
        elif kind == "write":
            for path, text in value.items():
                write(path, text)
                call(id, "writeToolCall", {"path": path, "fileText": text}, lambda: {"success": {}})
        elif kind == "mcp":
            server, tool = value.split("/")
            text = call_server(json.loads((HOME / ".cursor/mcp.json").read_text())["mcpServers"][server], tool)
            result = {"success": {"content": [{"text": {"text": text}}], "isError": False}}
            call(id, "mcpToolCall", {"providerIdentifier": server, "toolName": tool}, lambda result=result: result)
        elif kind == "send":
            send(**value)
        else:
            sys.exit(value)
    send(type="result", subtype="success", is_error=False, session_id="chat-1")


def update(kind, /, **fields):
    params = {"sessionId": "s1", "update": {"sessionUpdate": kind, **fields}}
    send(jsonrpc="2.0", method="session/update", params=params)


def acp_call(id, name, kind, arguments, perform):
    update("tool_call", toolCallId=id, name=name, title="Working", kind=kind, status="pending", rawInput=arguments)
    options = [{"optionId": word, "name": word, "kind": word} for word in ("reject_once", "allow_always", "allow_once")]
    params = {"sessionId": "s1", "toolCall": {"toolCallId": id}, "options": options}
    send(jsonrpc="2.0", id=id, method="session/request_permission", params=params)
    assert json.loads(input())["result"] == {"outcome": {"outcome": "selected", "optionId": "allow_once"}}
    text, code = perform()
    content = [{"type": "content", "content": {"type": "text", "text": text}}]
    update("tool_call_update", toolCallId=id, status="completed", content=content, command_result={"exit_code": code})


def acp_turn(resumed, servers):
    for id, kind, value in steps(resumed):
        if kind == "reply":
            for piece in (value[:2], value[2:]):
                update("agent_message_chunk", messageId=id, content={"type": "text", "text": piece})
        elif kind == "exec":
            run = lambda value=value: ((done := shell(value)).stdout, done.returncode)  # noqa: E731
            acp_call(id, "shell", "execute", {"command": value}, run)
        elif kind == "write":
            for path, text in value.items():
                write(path, text)
                acp_call(id, "write_file", "edit", {"path": path, "content": text}, lambda: ("Written", None))
        elif kind == "mcp":
            server, tool = value.split("/")
            text = call_server(servers[server], tool)
            acp_call(id, f"mcp_{server}_{tool}", "other", {}, lambda text=text: (text, None))
        elif kind == "model":
            update("agent_message_chunk", messageId=id, content={"type": "text", "text": ask_gateway(value)})
        elif kind == "send":
            send(**value)
        elif kind == "stop":
            return {"result": {"stopReason": value}}
        else:
            return {"error": {"code": -32603, "message": value}}
    return {"result": {"stopReason": "end_turn"}}


def ask_gateway(text):
    """As fx does, with no proxy."""
    headers = {"authorization": f"Bearer {os.environ['AI_GATEWAY_API_KEY']}"}
    body = iter([text[:3].encode(), text[3:].encode()]) if "chunks" in text else text.encode()
    request = urllib.request.Request(os.environ["FX_GATEWAY_CHAT_URL"], body, headers)
    try:
        reply = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
    except urllib.error.HTTPError as error:
        reply = error
    return f"{reply.status} {reply.read().decode()}"


def acp():
    """$REPLIES maps a method to what is added to its result."""
    replies = json.loads(os.environ.get("REPLIES", "{}"))
    resumed, servers = False, {}
    print("Welcome!", json.dumps({"id": 0, "level": "info"}), sep="\n", flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        if not (method := request.get("method")):
            note(reply=request)
            continue
        params, result = request["params"], {}
        note(method=method, params={key: value for key, value in params.items() if key != "prompt"}, size=len(line))
        if method == "initialize":
            abilities = {"loadSession": True, "mcpCapabilities": {"http": True}}
            result = {"protocolVersion": 1, "agentCapabilities": abilities}
        elif "mcpServers" in params:
            resumed, servers = method != "session/new", {server["name"]: server for server in params["mcpServers"]}
            update("agent_message_chunk", content={"type": "text", "text": "From before the turn."})
            result = {"sessionId": "s1"}
        reply = {"result": result | replies.get(method, {})}
        if method == "session/prompt":
            reply, resumed = acp_turn(resumed, servers), True
        send(jsonrpc="2.0", id=request["id"], **reply)


if __name__ == "__main__":
    note(argv=sys.argv[1:], env=dict(os.environ))
    cursor() if sys.argv[0].endswith("cursor-agent") else acp()
