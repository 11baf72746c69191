import gc

from eyechart.store.layouts import rare_collections


def test_two_threads_that_overlap_leave_the_collector_as_it_was():
    usual, first, second = gc.get_threshold(), rare_collections(), rare_collections()
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
    assert gc.get_threshold() == usual
