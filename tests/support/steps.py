"""The steps of `reader/1`, written briefly."""


def step(op, source="reply", out=None, **keys):
    return {
        "op": op,
        **keys,
        **({} if source == "reply" else {"in": source}),
        **({"out": out} if out else {}),
    }


def replace(pattern, template, source="reply", out=None):
    return step("replace", source, out, pattern=pattern, **{"with": template})


def lookup(pattern, table):
    return step("lookup", pattern=pattern, table=table)


def mark(phrases, first, before="", after=""):
    return step("mark", phrases=phrases, first=first, before=before, after=after)


def when(pattern, *then, source="reply"):
    return step("if", source, pattern=pattern, then=list(then))


def read(pattern, take="only", value=r"\1", source="reply"):
    return step("read", source, pattern=pattern, value=value, take=take)


def count_rules(*steps):
    return {"interpreter": "reader/1", "kinds": {"count": {"read": ["all"]}}, "steps": {"all": list(steps)}}
