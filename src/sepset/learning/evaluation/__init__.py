"""Evaluation on held-out data.

`cross_validation` fits a network for each of the `folds`, and `scoring` applies it to the held-out rows.
`hybrid_scoring` serves continuous variables. `metrics` and `curves` summarize the predictions, and `result`
presents them.
"""
