"""The heads of HTTP/1 requests and responses (RFC 9112), on any port."""

import re
import sys

from edgedetect_agent.protocols.credentials import credentials_mark
from edgedetect_agent.protocols.events import (
    Event,
    Header,
    HttpRequest,
    HttpResponse,
    Origin,
    RequestJudge,
)
from edgedetect_agent.protocols.text import host_name, printable

METHODS = (
    *("GET", "POST", "HEAD", "PUT", "DELETE", "OPTIONS", "PATCH", "CONNECT", "TRACE", "TRACK"),
    *("PROPFIND", "PROPPATCH", "MKCOL", "COPY", "MOVE", "LOCK", "UNLOCK", "REPORT", "SEARCH"),
    *("SUBSCRIBE", "UNSUBSCRIBE", "NOTIFY", "DEBUG"),
)
# How much of a body the judge is shown.
BODY_OPENING_BYTES = 512
_REQUEST_LINE = re.compile(rb"(%b) ([^\r\n]+)(\r?\n)?" % "|".join(METHODS).encode())
_STATUS_LINE = re.compile(rb"HTTP/1\.[01] ([1-5]\d\d)")
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_ABSOLUTE = re.compile(rb"https?://(?:[^/?]*@)?([^/?]*)", re.IGNORECASE)
_FLAGS = {
    b"referer": Header.REFERRER.value,
    b"accept": Header.ACCEPT.value,
    b"accept-language": Header.ACCEPT_LANGUAGE.value,
    b"accept-encoding": Header.ACCEPT_ENCODING.value,
    b"authorization": Header.AUTHORIZATION.value,
    b"proxy-authorization": Header.AUTHORIZATION.value,
    b"cookie": Header.COOKIE.value,
    b"origin": Header.ORIGIN.value,
    b"upgrade": Header.UPGRADE.value,
}
# Enough to tell which program it claims to be.
_AGENT_BYTES = 64
_PARAMETERS = re.compile(rb"[?;#&=]")
# A key is kept only if it looks like one. A bare token after "?" is a value in all but name.
_KEY = re.compile(rb"[?;&][\w.\-\[\]]{1,32}=(?!=)")


def read_request(
    origin: Origin, data: bytes, judge: RequestJudge | None, is_all: bool
) -> HttpRequest | None:
    """Returns None if this is no request, or if more of it is needed and `is_all` is false."""
    if not (line := _REQUEST_LINE.match(data)):
        return None
    method, target, line_end = line.groups()
    if line_end:
        target, _, version = target.rpartition(b" ")
        if not version.startswith(b"HTTP/"):
            return None
    elif not target.startswith((b"/", b"http")):
        return None
    else:
        target = target.partition(b" HTTP/")[0]
    head_end = _END_OF_HEAD.search(data, line.end() - 1)
    if not head_end and not is_all:
        return None
    # The last line of a head that was cut short may itself be cut.
    lines = data[line.end() : head_end.start() if head_end else data.rfind(b"\n") + 1]
    host, agent, authorization, flags, body_bytes = b"", b"", b"", 0, 0
    for header in lines.split(b"\n"):
        name, _, value = header.partition(b":")
        name = name.lower()
        if name in _FLAGS:
            flags |= _FLAGS[name]
            if name.endswith(b"authorization"):
                authorization = value.strip()
        elif name == b"host":
            host = value.strip()
        elif name == b"user-agent":
            agent = value.strip()
        elif name == b"content-length" and (digits := value.strip()).isdigit():
            body_bytes = int(digits[:18])
    body = data[head_end.end() : head_end.end() + BODY_OPENING_BYTES] if head_end else b""
    if body_bytes and not body and not is_all:
        return None
    if method == b"CONNECT":
        host, target = target.rpartition(b"@")[2], b""
    elif absolute := _ABSOLUTE.match(target):
        host, target = absolute[1], target[absolute.end() :]
    return HttpRequest(
        *origin,
        sys.intern(method.decode()),
        host_name(host[1:].partition(b"]")[0] if host[:1] == b"[" else host.partition(b":")[0]),
        printable(_without_values(target)),
        printable(agent, _AGENT_BYTES),
        flags,
        body_bytes,
        judge(target, body) if judge else 0.0,
        head_end is not None,
        credentials_mark(authorization, target.partition(b"?")[2], body),
    )


def read_response(origin: Origin, data: bytes) -> tuple[Event, ...]:
    line = _STATUS_LINE.match(data)
    return (HttpResponse(*origin, int(line[1])),) if line else ()


def _without_values(target: bytes) -> bytes:
    if not (mark := _PARAMETERS.search(target)):
        return target
    keys = b"".join(_KEY.findall(target, mark.start()))
    return target[: mark.start()] + (keys if keys.startswith(mark[0]) else mark[0] + keys)
