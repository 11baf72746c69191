from eyechart.analysis.sampling import in_turns


def test_small_groups_run_out_and_the_others_go_on():
    items = [(("a", "x"), 1), (("a", "x"), 2), (("a", "y"), 3), (("b", "x"), 4)]
    assert list(in_turns(items)) == [1, 4, 3, 2]
