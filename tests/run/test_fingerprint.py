import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from types import ModuleType

import pytest

from eyechart.errors import IncompleteError, InputError
from eyechart.run.fingerprint import fingerprint
from eyechart.run.models import load_model
from tests.support.recording import counting, record

PROGRAM = """
import threading
from eyechart.run.fingerprint import fingerprint

def make(words):
    calls, lock, count = [], threading.Lock(), 0
    def model(image, prompt, known=frozenset("abcdef")):
        nonlocal count
        with lock:
            count += 1
            calls.append(prompt in {"x", "y", "z"})
        return words["say"]
    return model

model = make({"say": "3", "set": set("abcdef")})
before = fingerprint(model)
model(None, "")
print(before, fingerprint(model))
"""


class Sayer:
    def __init__(self, word):
        self.word, self.calls = word, 0

    def __call__(self, image, prompt):
        self.calls += 1
        return self.word


class Slotted:
    __slots__ = ("unset", "word")

    def __init__(self, word):
        self.word = word

    def __getattr__(self, name):
        raise KeyError(name)


def saying(word):
    return lambda image, prompt: word


def naming(word):
    return eval("lambda image, prompt: WORD", {"WORD": word})


@pytest.mark.parametrize(
    "make",
    [
        saying,
        naming,
        lambda word: naming(int(word)),
        lambda word: naming({"temperature": [float(word)]}),
        lambda word: naming([*range(2000), word]),
        lambda word: naming(Sayer(word)),
        lambda word: naming(Slotted(word)),
        Sayer,
        lambda word: Sayer(word).__call__,
        lambda word: saying({"say": [word]}),
        lambda word: saying(saying(word)),
        lambda word: lambda image, prompt, word=word: word,
        lambda word: partial(lambda image, prompt, word: word, word=word),
        lambda word: eval(f"lambda image, prompt: {word!r}"),
    ],
)
def test_functions_that_differ_in_one_value_are_told_apart(make):
    one = make("1")
    before = fingerprint(one)
    one(None, "")
    assert before == fingerprint(one) == fingerprint(make("1")) != fingerprint(make("2"))


HELPERS = """
import functools
WORD, net, count = {word!r}, None, 0

def choose(word):
    global WORD
    WORD = word

{decorator}
def load():
    global net, json
    import json
    net = [1]

def label():
    return f"{{WORD}} {{count}}"

def answer():
    return json.dumps(net) + label()

def model(image, prompt):
    global count
    count += 1
    load()
    return answer()
"""


@pytest.mark.parametrize("decorator", ["", "@functools.cache"])
def test_a_variable_that_one_of_its_helpers_assigns_does_not_count(decorator):
    exec(HELPERS.format(word="1", decorator=decorator), script := {})
    before = fingerprint(script["model"])
    script["model"](None, "")
    assert fingerprint(script["model"]) == before
    script["choose"]("2")  # which the model never calls
    assert fingerprint(script["model"]) != before


OWN_CODE = """
import enum, functools
WORD, net, calls = {word!r}, None, 0

def ask():
    global net
    net = [1]
    return WORD

class Base:
    WORD, calls = {word!r}, 0

    @classmethod
    def load(cls):
        cls.net, cls.calls = [1], cls.calls + 1

class Derived(Base):
    def __call__(self, image, prompt):
        self.load()
        return self.WORD

class Settable:
    def __call__(self, image, prompt):
        return WORD

    def never_called(self, word):
        global WORD
        WORD = word

class Unhashable(metaclass=type("Equal", (type,), dict(__eq__=lambda *_: False))):
    word = {word!r}

class Words(enum.Enum):
    ONLY = type("Word", (), dict(word={word!r}))()

class Memoised(dict):
    __call__ = functools.partial(lambda *_: {word!r})

def count():
    return calls

class Static:
    say = staticmethod(lambda: {word!r})

class Lazy:
    word = property(lambda self: {word!r})

class Cached:
    word = functools.cached_property(lambda self: {word!r})
"""


@pytest.mark.parametrize(
    "model",
    [
        "lambda image, prompt: helper.ask()",
        "lambda image, prompt: package.helper.WORD",
        "lambda image, prompt: Base.load() or Base.WORD",
        "lambda image, prompt: Derived()(image, prompt)",
        "lambda image, prompt: Static.say()",
        "lambda image, prompt: Lazy().word",
        "lambda image, prompt: Cached().word",
        "lambda image, prompt: Unhashable.word",
        "lambda image, prompt: Words.ONLY",
        "Derived()",
        "Settable()",
        "Memoised()",
        "counted",
    ],
)
def test_the_user_s_other_modules_and_classes_count(model):
    def make(word):
        helper, package = ModuleType("helper"), ModuleType("package")
        exec(OWN_CODE.format(word=word), vars(helper))
        package.helper, helper.package = helper, package

        def counted(image, prompt):
            helper.calls += 1
            return helper.ask(), helper.net, helper.count()

        return eval(model, {**vars(helper), "helper": helper, "counted": counted})

    before = fingerprint(one := make("1"))
    one(None, "")
    assert before == fingerprint(one) == fingerprint(make("1")) != fingerprint(make("2"))


def test_a_value_that_moves_to_another_variable_of_a_module_counts():
    def make(**values):
        vars(helper := ModuleType("helper")).update(values)
        return lambda image, prompt: f"{helper.before}{prompt}{helper.after}"

    assert fingerprint(make(before="x", after=None)) != fingerprint(make(before=None, after="x"))


def test_an_enclosed_variable_that_a_helper_assigns_does_not_count():
    calls = 0

    def count():
        nonlocal calls
        calls += 1

    def model(image, prompt):
        count()
        return str(calls)

    before = fingerprint(model)
    model(None, "")
    assert fingerprint(model) == before


def test_classes_that_all_name_each_other_are_told_apart():
    """There are 20 to the power of 6 ways through them."""
    named = ", ".join(f"C{number}" for number in range(20))
    program = "".join(f"class C{number}:\n  def others(self): return {named}\n" for number in range(20))
    exec(program, script := {"__name__": "script"})
    before = fingerprint(script["C0"]())
    script["C19"].word = "1"
    assert fingerprint(script["C0"]()) != before


def test_a_function_that_counts_its_calls_is_the_same_in_another_process():
    printed = [
        subprocess.run(
            [sys.executable, "-c", PROGRAM],
            cwd=Path(__file__).parents[2],
            env={**os.environ, "PYTHONHASHSEED": seed},
            capture_output=True,
            check=True,
        ).stdout.split()
        for seed in "12"
    ]
    assert len({*printed[0], *printed[1]}) == 1


def test_another_function_resumes_only_under_the_first_ones_revision(folder):
    registration, broken = counting(folder), lambda image, prompt: "1" if prompt[-1] == "1" else None
    with pytest.raises(IncompleteError):
        record(registration, [load_model(broken)])
    with pytest.raises(InputError, match=f"another function.*{fingerprint(broken)}"):
        record(registration, [load_model(saying("2"))], resume=True)
    assert record(registration, [load_model(saying("2"), revision=fingerprint(broken))], resume=True).id
    with pytest.raises(InputError, match="another function"):
        record(registration, [load_model(saying("3"))], resume=True)


def test_two_lambdas_in_one_run_are_two_models(folder):
    study = record(counting(folder, 1), [load_model(saying("1")), load_model(saying("2"))])
    assert {call.model: call.reply for call in study.calls} == {
        "python:<lambda>": "1",
        "python:<lambda>-2": "2",
    }
