"""A person as a grader. Whoever answers here is a script."""

import pytest
from PIL import Image

import eyechart
from tests.support.sitting import DESKTOP, PHONE

REPLIES = ["A blue square.", "<script>window.ran=1</script>\n" + "It may be a circle. " * 200, "A square."]


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_grading_lasts_through_a_reload_a_second_tab_and_a_killed_server(sit, browser, tmp_path, size):
    for number in range(3):
        Image.new("RGB", (2000, 1500), (number, 120, 200)).save(tmp_path / f"{number}.png")
    rows = (f"{number}.png,Describe the picture.,that it is a square" for number in range(3))
    (tmp_path / "cases.csv").write_text("\n".join(["image,question,answer", *rows]))

    def captioner(image, prompt):
        return REPLIES[image.getpixel((0, 0))[0]]

    def grade():
        assert "that it is a square" in page.text() and "captioner" not in page.text()
        if wrong := "circle" in page.text():
            page.look("grade")
            assert "<script>" in page.text() and not browser.run("window.ran")
        return page.tap("no" if wrong else "yes") if size is PHONE else page.press("n" if wrong else "y")

    eyechart.run(cases=tmp_path / "cases.csv", kind="graded", models=captioner, output=tmp_path / "study")
    command = "judge", "study", "--rubric", "correct", "--model", "person:script", "-o", "grades"
    page = sit(*command).open(browser, size)
    grade()
    browser.reload()
    page.settle()
    browser.new_tab()
    page.open(browser, size)
    grade()
    page.kill()
    page = sit(*command, "--resume").open(browser, size)
    assert page.text("#count") == "2 of 3"
    grade()
    status, printed = page.end()
    assert status == 0 and "model-labelled" not in printed
    graded = eyechart.open(tmp_path / "study", graded_by=tmp_path / "grades")
    assert [each.outcome for each in graded.score.scored] == ["correct", "wrong", "correct"]
