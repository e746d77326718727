"""Encoding a data table that arrives in chunks, with exactly the result of encoding it in memory.

`encoder.StreamEncoder` runs four stages:

1. `chunks` factorizes each chunk into distinct values and keys.
2. `value_counts` merges the counts of those values, which determine the states.
3. `numeric_columns` finds the edges of the bins.
4. A last pass converts the keys to state codes, or to the numbers of a continuous variable.
"""
