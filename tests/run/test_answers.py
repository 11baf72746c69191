"""The settings `label`, `answer` and `why`, on stand-in Chat servers."""

import io
import json

import pytest
from PIL import Image

import eyechart as api
from eyechart.errors import IncompleteError, InputError
from tests.support.logprobs import biased_observer, chat_body
from tests.support.observers import Told
from tests.support.providers import Response, StandIn, error


@pytest.fixture
def server():
    with StandIn(biased_observer(8)) as server:
        yield server


def exam(server, folder, **settings):
    settings = {"probes": [Told(4, "AB")], "models": ["openai:m"], "n": 64, "adaptive": True, **settings}
    return api.run(base_url=server.url, output=folder, **settings)


def warm_and_cold():
    return [{"name": "openai:m", "label": label, "fields": {"temperature": t}} for label, t in LABELS.items()]


LABELS = {"cold": 0, "warm": 1}


def test_one_model_is_listed_twice_under_labels_that_are_never_sent(server, tmp_path):
    study = exam(server, tmp_path / "s", models=warm_and_cold(), adaptive=False, n=6)
    assert list(study.score.models) == ["cold", "warm"]
    assert {(call.model, call.body["temperature"]) for call in server.calls} == {("m", 0), ("m", 1)}
    assert "cold is the label of openai:m" in study.caveats
    assert "label" in json.loads((study.path / "manifest.json").read_text())["requires"]
    with pytest.raises(InputError, match="give each a label"):
        exam(server, tmp_path / "twice", models=["openai:m"] * 2)


def test_replies_are_reused_under_another_label(server, tmp_path):
    fixed = {"adaptive": False, "n": 6}
    first = exam(server, tmp_path / "a", fields={"temperature": 0}, **fixed)
    server.calls.clear()
    second = exam(server, tmp_path / "b", models=warm_and_cold(), reuse=[first.path], **fixed)
    assert [call.body["temperature"] for call in server.calls] == [1] * 6
    assert [c.key for c in second.verified.calls if c.model == "cold"] == [
        c.key for c in first.verified.calls
    ]


def test_a_flag_picks_a_study_files_model_by_its_label(server, eyechart, tmp_path):
    listed = {"probes": ["color"], "n": 2, "base_url": server.url, "models": warm_and_cold()}
    (tmp_path / "study.yaml").write_text(json.dumps(listed))
    server.handler = lambda call: call.reply("red")
    assert eyechart("run", "-c", "study.yaml", "--model", "warm", "-o", "s").status == 0
    assert list(api.open("s").score.models) == ["warm"]


def test_an_answer_that_a_model_cannot_give_has_no_row_in_the_estimate():
    _, estimates = api.estimate(probes=["color"], n=2, model="openai:m", why=True)
    assert [estimate.model for estimate in estimates] == ["openai:m", "openai:m (likeliest)"]


def test_why_finds_what_a_habit_hides_and_ranks_only_what_is_said(server, tmp_path, caplog, eyechart):
    study = exam(server, tmp_path / "s", why=True, label="mine")
    assert "mine cannot give the answer encoder: only a local model" in caplog.text
    printed = json.loads(eyechart("score", study.path, "--json").out)
    printed = printed[0] if isinstance(printed, list) else printed
    assert [row["model"] for row in printed["ranking"]] == ["mine"]
    assert {row["model"]: row["answer"] for row in printed["models"]} == {
        "mine": "said",
        "mine (likeliest)": "likeliest",
    }
    (row,) = printed["why"]
    assert (row["model"], row["lost"]) == ("mine", ["in the reply"])
    assert abs(row["likeliest"] - 8) <= 1
    assert row["text"] in " ".join(eyechart("score", study.path).out.split())
    page = study.report(tmp_path / "page.html").read_text()
    assert row["text"] in page and page.count('id="figure-card') == 1
    assert '<th scope="col">mine</th><th scope="col">mine (likeliest)</th>' in page
    assert list(study.why()["text"]) == [row["text"]]
    assert not study.findings()["text"].str.contains("likeliest").any()
    calls = study.calls()
    chosen = calls[calls["model"] == "mine (likeliest)"]
    assert calls["probability"].notna().sum() == len(chosen)
    assert chosen[chosen["probability"] > 0.5]["correct"].all()
    assert not chosen[chosen["probability"] < 0.25]["correct"].any()


def test_a_table_has_a_habit_for_each_question_though_one_option_is_never_right(
    server, tmp_path, caplog, eyechart
):
    liked, truth = {"Which colour?": "red", "Name it.": "blue"}, {}
    lines = ["image,question,answer,options"]
    for number in range(48):
        Image.new("RGB", (8, 8), (number, 0, 0)).save(tmp_path / f"{number}.png")
        truth[number] = ("red", "blue")[number // 2 % 2]
        lines.append(f"{number}.png,{[*liked][number % 2]},{truth[number]},red|blue|pink")
    lines.append("0.png,And the edge?,black,black|white")
    (tmp_path / "cases.csv").write_text("\n".join(lines))

    def handler(call):
        answer = truth[Image.open(io.BytesIO(call.image)).convert("RGB").getpixel((0, 0))[0]]
        favoured = next((colour for question, colour in liked.items() if question in call.prompt), "black")
        odds = {
            o: (50 if o == favoured else 1) * (3 if o == answer else 1)
            for o in (favoured, "red", "blue", "pink")
        }
        return Response(chat_body({option: odd / sum(odds.values()) for option, odd in odds.items()}))

    server.handler = handler
    study = api.run(
        cases=tmp_path / "cases.csv", model="openai:m", base_url=server.url, why=True, output=tmp_path / "s"
    )
    accuracy = {model: tally.accuracy for (model, _, _), tally in study.score.groups.items()}
    assert accuracy["openai:m"] < 0.6 and accuracy["openai:m (likeliest)"] == 1
    assert "takes no habit off 1 case" in caplog.text
    assert "tested only on a ladder" in " ".join(eyechart("score", study.path).out.split())


def test_a_model_that_sees_nothing_has_no_threshold_and_loses_nothing(server, tmp_path):
    server.handler = biased_observer(None)
    study = exam(server, tmp_path / "s", why=True)
    assert [fit.verdict for fit in study.score.thresholds] == ["not_followed"] * 2
    assert list(study.why()["lost"]) == [[]]


def test_no_stage_is_blamed_for_a_model_without_a_habit(server, tmp_path):
    server.handler = biased_observer(8, bias=0)
    assert list(exam(server, tmp_path / "s", why=True).why()["text"]) == ["No stage is shown to lose it."]


def test_studies_of_different_answers_are_not_ranked_together(server, tmp_path):
    studies = [exam(server, tmp_path / answer, answer=answer) for answer in ("said", "likeliest")]
    assert [len(ranking.rows) for ranking in api.analyse(*studies).results.rankings] == [1, 1]


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"answer": "encoder"}, "only a local model"),
        ({"answer": "likeliest", "api": "responses"}, "Chat servers"),
        ({"answer": "likeliest", "models": ["anthropic:m"]}, "Chat servers"),
        ({"answer": "likeliest", "probes": [Told(0)]}, "needs cases with options"),
        (
            {"answer": "likeliest", "probes": ["contrast"], "n": 4, "prompts": "thinking"},
            "does not begin with",
        ),
        ({"answer": "likeliest", "why": True}, "cannot go with --answer"),
        ({"answer": "best"}, "said or likeliest or encoder"),
    ],
)
def test_an_answer_that_cannot_be_given_is_refused_before_any_call(server, tmp_path, settings, problem):
    with pytest.raises(InputError, match=problem):
        exam(server, tmp_path / "s", **settings)
    assert not server.calls


def test_a_server_without_log_probabilities_is_stopped_at_once(server, tmp_path):
    server.handler = lambda call: call.reply("red")
    with pytest.raises(IncompleteError) as stopped:
        exam(server, tmp_path / "s", answer="likeliest", concurrency=1)
    assert "returns no log-probabilities" in " ".join(stopped.value.problems)
    assert len(server.calls) == 1


@pytest.mark.parametrize("adaptive", [True, False])
def test_nothing_is_chosen_until_the_habit_is_whole_and_resuming_completes_it(server, tmp_path, adaptive):
    settings = {"why": True, "label": "mine", "adaptive": adaptive}
    whole, observer = exam(server, tmp_path / "whole", **settings), server.handler
    lacking = whole.verified.registration.cases["told-habit-0003"].question
    server.handler = lambda call: error(400) if call.prompt == lacking else observer(call)
    with pytest.raises(IncompleteError):
        exam(server, tmp_path / "s", **settings)
    verdicts = {fit.answer: fit.verdict for fit in api.open(tmp_path / "s").score.thresholds}
    assert verdicts["likeliest"] == "incomplete"
    server.handler = observer
    resumed = api.run(output=tmp_path / "s", resume=True)
    assert resumed.score.thresholds == whole.score.thresholds


def test_why_cannot_be_added_on_resuming(server, tmp_path):
    server.handler = lambda call: error(400)
    with pytest.raises(IncompleteError):
        exam(server, tmp_path / "s")
    with pytest.raises(InputError, match="cannot resume"):
        api.run(output=tmp_path / "s", resume=True, why=True)
