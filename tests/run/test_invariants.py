"""The five invariants of `run/record.py`, over seeded sequences of start, kill, resume, cancel and reuse.

A kill is a journal that takes no more lines from some line on, while the calls in flight are still billed.
"""

import json
import os
import tempfile
import threading
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from eyechart import api
from eyechart.errors import InputError
from eyechart.run import record
from eyechart.run.folder import holds_a_run, read_journal
from eyechart.sources import register
from eyechart.store.journal import Journal
from eyechart.store.layouts import stored_calls, verify_folder
from tests.support.batches import BatchService
from tests.support.observers import Told, observer
from tests.support.providers import DROP, StandIn, error

PRICE = {"input": 0, "output": 10}  # a single call costs 1, and its worst case 1.31
SEES = observer(6)
# After so many lines, or at the line that would note a batch's id or its end.
kills = st.none() | st.integers(1, 24) | st.sampled_from([b'"state":"running"', b'"state":"ended"'])
controls = st.fixed_dictionaries(
    {}, optional={"batch": st.booleans(), "concurrency": st.integers(1, 4), "timeout": st.just(30)}
)


def snapshot(state):
    names = "last_options starts replies reply_places failed given_up awaited sent_at batches reused"
    names += " bill cut_off"
    return {name: getattr(state, name) for name in names.split()}, state.due_slots(), state.ladder_rounds


class Recording(RuleBasedStateMachine):
    @initialize(adaptive=st.booleans(), model=st.sampled_from(["openai:m", "gemini:m"]), batch=st.booleans())
    def set_up(self, adaptive, model, batch):
        self.stack, self.lock = ExitStack(), threading.Lock()
        self.root = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.server = self.stack.enter_context(StandIn(self.serve))
        self.service = BatchService(self.server.url, self.answer)
        self.service.looks_needed = 3
        self.fixed = {"probes": [Told()], "n": 24 if adaptive else 12, "adaptive": adaptive}
        self.fixed |= {"models": [model], "base_url": f"{self.server.url}/v1"}
        plan = api.estimate(**self.fixed)[0]
        self.keys = {call.case.id: call.key for call in plan.schedule.calls()}
        self.folder, self.first_controls = self.root / "0", {"batch": batch, "price": PRICE}
        self.budget, self.billed_before = 0, 0
        self.lost, self.made, self.kill = Counter(), [], None
        self.seen = {}
        self.watch(self.stack.enter_context(pytest.MonkeyPatch.context()))

    def watch(self, patch):
        append, close = Journal._append, Journal.close

        def append_until_killed(journal, kind, data):
            if self.kill == 0 or (isinstance(self.kill, bytes) and self.kill in data):
                self.kill = 0
                entry = json.loads(data)
                if kind == "call" and not entry.keys() & {"batch", "origin", "failures"}:
                    self.lost[journal.registration.cases[entry["case"]].question] += 1
                raise OSError(28, "killed")
            self.kill = self.kill - 1 if isinstance(self.kill, int) else self.kill
            return append(journal, kind, data)

        def close_and_read_back(journal):
            close(journal)
            assert snapshot(journal.state) == snapshot(read_journal(journal.registration).state)

        def counting(function):
            return lambda *args, **options: (self.made.append(function), function(*args, **options))[1]

        patch.setattr(os, "fsync", lambda descriptor: None)
        patch.setattr(Journal, "_append", append_until_killed)
        patch.setattr(Journal, "close", close_and_read_back)
        patch.setattr(record, "make_plan", counting(record.make_plan))
        patch.setattr(register, "register", counting(register.register))

    def is_filtered(self, call):
        """On a ladder, the second case that the server sees is always refused."""
        with self.lock:
            return self.seen.setdefault(call.prompt, len(self.seen)) == 1 and self.fixed["adaptive"]

    def answer(self, call):
        if self.is_filtered(call):
            return error(400)
        return call.reply(SEES(None, call.prompt), usage=(100, 100_000))

    def serve(self, call):
        """The first reply to every seventh case is billed, and then lost on its way."""
        single = call.path.endswith(("/completions", ":generateContent"))
        if single and self.is_filtered(call):
            return error(400)
        response = self.service(call)
        if single:
            with self.lock:
                if int(call.prompt.split()[0][1:]) % 7 == 0 and not self.lost[call.prompt]:
                    self.lost[call.prompt] += 1
                    return DROP
        return response

    @property
    def billed(self):
        batched = {id(call) for job in self.service.jobs.values() for call in job.calls.values()}
        return sum(0.5 if id(call) in batched else 1 for call in self.service.paid)

    @property
    def has_a_batch(self):
        return holds_a_run(self.folder) and verify_folder(self.folder).contents.run.get("batches")

    def run(self, kill, **flags):
        self.kill, self.made = kill, []
        return api.start_run(None, output=self.folder, resume=True, code=(), **flags)[0]

    @rule(kill=kills, more=st.sampled_from([0, 3, 8]), given=controls, in_full=st.booleans())
    def start_or_resume(self, kill, more, given, in_full):
        self.budget += more
        if not holds_a_run(self.folder):
            self.run(kill, **{**self.fixed, **self.first_controls, **given}, budget=self.budget)
            assert len(self.made) == 2
        elif given.get("batch") is False and self.has_a_batch:
            with pytest.raises(InputError):
                self.run(kill, **given)
            self.budget -= more
        else:
            self.run(kill, **(self.fixed if in_full else {}), **given, budget=self.budget if more else None)
            assert not self.made

    @rule(kill=kills)
    def cancel(self, kill):
        if self.has_a_batch:
            self.kill, self.made, jobs = kill, [], len(self.service.jobs)
            api.start_cancel(self.folder, None)
            assert (self.made, len(self.service.jobs)) == ([], jobs)

    @rule(kill=kills, given=controls)
    def reuse_in_a_new_run(self, kill, given):
        if self.has_a_batch or not holds_a_run(self.folder):
            return
        if any(call.reply is not None for call in verify_folder(self.folder).calls):
            earlier, self.folder = sorted(self.root.iterdir()), self.root / f"{self.folder.name}0"
            held = [each for each in earlier if each != self.folder]
            self.budget, self.billed_before = 4, self.billed
            self.run(kill, **{**self.fixed, **self.first_controls, **given}, budget=4, reuse=held)

    @invariant()
    def no_control_changes_a_key(self):
        if holds_a_run(self.folder):
            for call, stored in stored_calls(verify_folder(self.folder)):
                assert stored["key"] == self.keys[call.case.id]

    @invariant()
    def no_call_is_paid_for_twice_unless_its_reply_was_lost(self):
        for prompt, times in Counter(call.prompt for call in self.service.paid).items():
            assert times <= 1 + self.lost[prompt]

    @invariant()
    def the_bill_stays_within_the_budget(self):
        assert self.billed - self.billed_before <= self.budget

    def teardown(self):
        """Whatever has happened, the run can be finished, and it has left nothing at the provider."""
        with self.stack:
            if holds_a_run(self.folder):
                assert not self.run(None, budget=1000).message
                assert all(call.reply or call.given_up for call in verify_folder(self.folder).calls)
                self.no_call_is_paid_for_twice_unless_its_reply_was_lost()
                assert not (self.service.uploads or self.service.outputs)
                assert all(job.ending for job in self.service.jobs.values())


TestRecording = Recording.TestCase
TestRecording.settings = settings(max_examples=30, stateful_step_count=8, phases=[Phase.generate])
