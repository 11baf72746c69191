"""Reads a response without a reply: why the attempt failed, and whether to try again."""

from __future__ import annotations

import json
import re
import time
from base64 import b64decode
from email.utils import mktime_tz, parsedate_tz
from typing import Any, Literal, NamedTuple

from eyechart.core.files import Json
from eyechart.core.protocols import at, body_of, calls_a_tool, objects, text_at

FAILED_CALLS = 20  # in a row, which stop a model
LONGEST_RETRY_AFTER = 900.0  # seconds

_SPENT = re.compile(
    r"insufficient_quota|credit_balance_exhausted|_(?:spend|usage)_limit_(?:exceeded|reached)"
    r"|credit balance is too low|billing_not_active|billing_hard_limit_reached"
    r"|reached your specified (?:workspace )?API usage limits"
)
_BAD_KEY = re.compile(r"API key (?:not valid|expired)|invalid_api_key|authentication_error")
_NO_MODEL = re.compile(r"model_not_found|not a valid model|invalid model", re.IGNORECASE)
_FLAGGED = re.compile(r"flagged|moderation|guardrail", re.IGNORECASE)  # a 403 for one input, not for the key
# What a server says when it will refuse every call of the model, and how to mend that.
_SETTINGS_AT_FAULT = {
    "anthropic-workspace-id": "the key needs a workspace: set ANTHROPIC_WORKSPACE_ID",
    "v1/responses": "it needs the Responses API: give it `api: responses` in a study file",
    "exceeds model cap": "the cap is above the model's own: give a lower --max-tokens",
    "Use 'max_completion_tokens'": "it takes its cap only as `fields: {max_completion_tokens: N}`",
}
_SIE_WARMING_UP = 40  # attempts, which with their waits come to about the 15 minutes that its SDK allows
_SIE_ATTEMPTS_ON_503 = {
    "PROVISIONING": _SIE_WARMING_UP,
    "MODEL_LOADING": _SIE_WARMING_UP,
    "QUEUE_FULL": 8,
    "BILLING_CAPACITY_UNAVAILABLE": 8,
    "QUEUE_UNAVAILABLE": 8,
    "RESOURCE_EXHAUSTED": 4,
}


class Fault(NamedTuple):
    """Says to `retry` the call, retry and `slow` down, `skip` it, or `stop` a model whose calls all fail."""

    action: Literal["retry", "slow", "skip", "stop"]
    message: str
    attempts: int = 6
    unreachable: bool = False
    retry_after: float = 0.0  # seconds


def fault_of(provider: str, response: Json) -> Fault:
    """Returns the fault of a recorded response that holds no reply."""
    if calls_a_tool(body_of(response)):  # it was paid for, and another attempt would most likely be the same
        return Fault("skip", "it replied with a tool call, and eyechart runs no tools")
    error = _error_in(body_of(response))
    fault = _usual_fault(response, error)
    fault = _sie_fault(response, error, fault) if provider == "sie" else fault
    # Google gives its wait, and the quota that was passed, among an error's details.
    details = objects(error.get("details"))
    for violation in (entry for detail in details for entry in objects(detail.get("violations"))):
        if "PerDay" in (quota := text_at(violation, "quotaId")):
            return Fault("stop", f"the daily quota is spent: {quota} ({fault.message})")
    if at(body_of(response), "candidates", 0, "finishReason") == "PUP_LIMITED_DISABLED":
        return Fault("stop", "the account is limited or disabled (PUP_LIMITED_DISABLED)")
    delays = [_seconds(text_at(detail, "retryDelay").removesuffix("s")) or 0.0 for detail in details]
    return fault._replace(retry_after=max([_retry_after(response["headers"]), *delays]))


def _usual_fault(response: Json, error: Json) -> Fault:
    status, headers, explanation = response["status"], response["headers"], text_at(error, "message")
    codes = " ".join(
        (text_at(error, "type"), text_at(error, "code"), text_at(error, "details", "error_code"))
    )
    finish = text_at(error, "candidates", 0, "finishReason")
    message = f"HTTP {status}: {explanation or codes.strip() or finish or _quoted(response)}"
    if status == 200 and type(error.get("code")) is int:
        status = error["code"]
    if cause := _lasting_cause(status, f"{codes} {explanation}", headers):
        return Fault("stop", f"{cause} ({message})")
    advice = headers.get("x-should-retry")
    if advice == "false":
        return Fault("skip", message)
    if status in (402, 429) or "rate_limit" in codes:
        return Fault("slow", message, attempts=8)
    passing = advice == "true" or status < 300 or status in (408, 409) or status >= 500
    return Fault("retry" if passing else "skip", message)


def _sie_fault(response: Json, error: Json, usual: Fault) -> Fault:
    """SIE may bill a call that failed, so only what it refused to start is sent again."""
    status, headers = response["status"], response["headers"]
    code = headers.get("x-sie-error-code") or text_at(error, "code")
    if code == "MODEL_LOAD_FAILED":
        return Fault("stop", f"the model failed to load ({usual.message})")
    if status == 202:
        return Fault("slow", usual.message, _SIE_WARMING_UP)
    passing = code in _SIE_ATTEMPTS_ON_503 and (code != "QUEUE_UNAVAILABLE" or "retry-after" in headers)
    if status == 503 and passing:
        return Fault("slow", usual.message, _SIE_ATTEMPTS_ON_503[code])
    if status == 402:
        return Fault("stop", f"the credit is spent (HTTP 402: {code})")
    return Fault("skip", usual.message) if usual.action == "retry" else usual


def _error_in(body: Any) -> Json:
    """Returns the error of a response, wherever this server puts it."""
    body = at(body, 0) or body
    error = at(body, "error") or at(body, "detail") or at(body, "choices", 0, "error") or body
    if isinstance(error, str):
        return {"message": error}
    return error if isinstance(error, dict) else {}


def _quoted(response: Json) -> str:
    """A gateway's page, or an error in no usual place, is quoted as it came."""
    if "body" in response:
        body = json.dumps(response["body"], ensure_ascii=False)
    else:
        body = " ".join(b64decode(response["body_base64"]).decode("utf-8", "replace").split())
    return f"no reply in the response: {body}" if body else "an empty response"


def _lasting_cause(status: int, message: str, headers: Json) -> str | None:
    for words, mend in _SETTINGS_AT_FAULT.items():
        if 400 <= status < 500 and words in message:
            return mend
    if status == 401 or (status == 403 and not _FLAGGED.search(message)) or _BAD_KEY.search(message):
        return "the key was refused"
    if _SPENT.search(message) or (status == 402 and "retry-after" not in headers):
        return "the credit is spent"
    if status in (404, 405) or (status < 500 and _NO_MODEL.search(message)):
        return "no such model at this URL"
    return "the server redirects, so give its new URL" if 300 <= status < 400 else None


def _seconds(text: str) -> float | None:
    return float(text) if re.fullmatch(r"[0-9]{1,15}(\.[0-9]*)?", text) else None


def _retry_after(headers: dict[str, str]) -> float:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if (wait := _seconds(headers.get(name, ""))) is not None:
            return wait * unit
    try:
        date = parsedate_tz(headers.get("retry-after"))
        return max(0.0, mktime_tz(date) - time.time()) if date else 0.0
    except (OverflowError, ValueError):
        return 0.0
