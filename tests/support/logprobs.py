"""Chat replies with log-probabilities, and an observer behind them who sees well and has a habit."""

import math
import random
from functools import cache
from statistics import NormalDist

from tests.support.providers import Response, reply_body

COLOURS = ("red", "green", "blue", "pink")
CLEAREST = 8  # d', in SDs of the observer's noise


def chat_body(*steps, ended=True):
    """Each step maps tokens to their probabilities. Its first token is the one that was written."""
    body = reply_body("chat", "".join(next(iter(step)) for step in steps), cut_off=not ended)
    tops = [[{"token": token, "logprob": math.log(p)} for token, p in step.items()] for step in steps]
    body["choices"][0]["logprobs"] = {"content": [{**top[0], "top_logprobs": top} for top in tops]}
    return body


@cache
def halfway(options):
    """The d' at which an observer without a habit is halfway between guessing and always being right."""
    normal, low, high = NormalDist(), 0.0, 5.0
    points = [normal.inv_cdf((at + 0.5) / 1000) for at in range(1000)]
    for _ in range(30):
        middle = (low + high) / 2
        right = sum(normal.cdf(z + middle) ** (options - 1) for z in points) / len(points)
        low, high = (middle, high) if right < (1 + 1 / options) / 2 else (low, middle)
    return high


def biased_observer(threshold, options=4, bias=4, ratio=1.6, seed=0):
    """A stand-in server's handler, for the probe `Told`. With no threshold it sees nothing.

    Its evidence for each option is normal, and higher by d' for the right one. d' grows by `ratio` with each
    easier rung. Under each wording it favours another option by `bias` SDs.
    """
    colours = COLOURS[:options]

    def handler(call):
        _, level, answer = call.prompt.split()
        rng, favoured = random.Random(f"{seed}/{call.prompt}"), colours[ord(call.prompt[0]) % options]
        seen = 0 if threshold is None else halfway(options) * ratio ** (threshold - float(level))
        evidence = {
            colour: rng.gauss(0, 1) + bias * (colour == favoured) + min(seen, CLEAREST) * (colour == answer)
            for colour in colours
        }
        total, order = sum(map(math.exp, evidence.values())), sorted(colours, key=evidence.get, reverse=True)
        if not call.body.get("logprobs"):
            return call.reply(order[0])
        return Response(chat_body({colour: math.exp(evidence[colour]) / total for colour in order}))

    return handler
