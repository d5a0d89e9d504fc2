"""A stand-in model and a stand-in agent, for trying ctxfold with no key. They need only Python's standard library.

    python3 stand_in.py model 8900
    OPENAI_BASE_URL=http://127.0.0.1:8900/v1 python3 stand_in.py agent [--drop-oldest]

They speak OpenAI's Chat Completions, and neither knows about ctxfold. The agent reads 60 logs, which is more than the
model's window holds, and then asks about an early one. The model is a script that knows only what it is sent.
With --drop-oldest the agent makes room by itself, and keeps only its newest five logs.
"""

import json
import os
import re
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError, URLError
from urllib.request import Request, urlopen

WINDOW = 8000
DAYS = 60


def next_reply(messages):
    """Ask for the next day's log, or answer a question about a parcel from whatever is in the messages."""
    last = messages[-1]
    if last["role"] == "user" and (parcel := re.search(r"Where is parcel (\S+)\?", last["content"])):
        found = re.search(rf"{re.escape(parcel[1])} left at [\w ]+", json.dumps(messages))
        return {"role": "assistant", "content": f"{found[0]}." if found else "That is not in my context."}

    day = int(last["tool_call_id"].removeprefix("day")) + 1 if last["role"] == "tool" else 1
    if day > DAYS:
        return {"role": "assistant", "content": f"I have read all {DAYS} logs."}
    function = {"name": "read_log", "arguments": json.dumps({"day": day})}
    call = {"id": f"day{day}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        tokens = len(body) // 3
        if tokens > WINDOW:
            message = f"This model's maximum context length is {WINDOW} tokens. You sent {tokens} tokens."
            self.answer(400, {"error": {"message": message, "code": "context_length_exceeded"}})
        else:
            choice = {"index": 0, "message": next_reply(json.loads(body)["messages"])}
            self.answer(200, {"choices": [choice], "usage": {"prompt_tokens": tokens, "completion_tokens": 20}})

    def answer(self, status, data):
        body = json.dumps(data).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def read_log(day):
    """The agent's one tool."""
    places = ["the front door", "the post office", "the north gate", "the corner shop", "the reception desk"]
    return "\n".join(f"Parcel P-{day:02}{n:02} left at {places[(day + n) % len(places)]}." for n in range(60))


def send(messages):
    tool = {"name": "read_log", "parameters": {"type": "object", "properties": {"day": {"type": "integer"}}}}
    body = {"model": "stand-in", "messages": messages, "tools": [{"type": "function", "function": tool}]}
    headers = {"Content-Type": "application/json", "Authorization": "Bearer no-key"}
    request = Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json.dumps(body).encode(), headers)
    for _ in range(300):
        try:
            with urlopen(request) as response:
                return json.load(response)["choices"][0]["message"]
        except HTTPError as error:
            sys.exit(f"Refused: {json.load(error)['error']['message']}")
        except URLError:
            time.sleep(0.1)  # The server may still be starting.
    sys.exit("Nothing answers at OPENAI_BASE_URL.")


def agent(drops_oldest):
    messages = []
    for turn in (f"Read the delivery logs of all {DAYS} days.", "Where is parcel P-0314?"):
        print("User:", turn, flush=True)
        messages.append({"role": "user", "content": turn})
        while calls := (reply := send(messages)).get("tool_calls"):
            result = read_log(**json.loads(calls[0]["function"]["arguments"]))
            messages += [reply, {"role": "tool", "tool_call_id": calls[0]["id"], "content": result}]
            if drops_oldest:
                del messages[1:-10]
        messages.append(reply)
        print("Agent:", reply["content"], flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["model", port]:
            ThreadingHTTPServer(("127.0.0.1", int(port)), Model).serve_forever()
        case ["agent"] | ["agent", "--drop-oldest"] if "OPENAI_BASE_URL" in os.environ:
            agent(drops_oldest="--drop-oldest" in sys.argv)
        case _:
            sys.exit(__doc__)
