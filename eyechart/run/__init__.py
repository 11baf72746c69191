"""Running a study: the plan, the budget, and the calls to hosted models, local models and functions."""
