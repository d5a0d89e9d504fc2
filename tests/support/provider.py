"""A script for the test upstream that refuses what a provider would: broken pairs, and more than its window."""

from .dialects import ANTHROPIC, CHAT, GEMINI, RESPONSES, text_of
from .upstream import Failure, Reply

PATHS = {
    CHAT: "/v1/chat/completions",
    RESPONSES: "/v1/responses",
    ANTHROPIC: "/v1/messages",
    GEMINI: "/v1beta/models/m:generateContent",
}
_BY_NAME = {dialect.name: dialect for dialect in PATHS}


def body_of(dialect, messages, **fields):
    return dialect.body(messages) | ({} if dialect is GEMINI else {"model": "m"}) | fields


def cap_of(body):
    caps = [body.get(key) for key in ("max_tokens", "max_completion_tokens", "max_output_tokens")]
    return next(filter(None, caps), body.get("generationConfig", {}).get("maxOutputTokens", 0))


def too_long(format, used, window, cap=0):
    if format == "gemini":
        message = f"The input token count ({used}) exceeds the maximum number of tokens allowed ({window})."
        return Failure(400, {"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}})
    if format == "anthropic":
        message = f"prompt is too long: {used} tokens > {window} maximum"
        if used <= window:
            message = f"input length and `max_tokens` exceed context limit: {used} + {cap} > {window}"
        return Failure(400, {"type": "error", "error": {"type": "invalid_request_error", "message": message}})
    message = (
        f"This model's maximum context length is {window} tokens. However, you requested {used + cap} tokens "
        f"({used} in the messages, {cap} in the completion)."
    )
    return Failure(400, {"error": {"message": message, "code": "context_length_exceeded"}})


class Provider:
    """`answer` gives the reply to a request that passes. Those are kept in `taken`, and the others in `refused`."""

    def __init__(self, count, window=10**9, answer=lambda request: Reply("Done.")):
        self.count, self.window, self.answer = count, window, answer
        self.taken, self.refused = [], []

    def tokens(self, body):
        return self.count(text_of(body))

    def __call__(self, request):
        used, cap = self.tokens(request.body), cap_of(request.body)
        try:
            _BY_NAME[request.format].check(request.messages)
        except (AssertionError, ValueError) as error:
            self.refused.append(request)
            return Failure(400, {"error": {"message": f"invalid history: {error}"}})
        if used + cap * (request.format != "gemini") > self.window:
            self.refused.append(request)
            return too_long(request.format, used, self.window, cap)
        self.taken.append(request)
        reply = self.answer(request)
        return Reply(reply.text, reply.call, reply.input_tokens or used) if isinstance(reply, Reply) else reply
