"""The expression language of equation nodes, which is a superset of GeNIe's.

An expression goes through these modules in order:

- `parser`: `parse_expression` turns a string into a tree.
- `syntax`: the immutable tree, and how to traverse, rename and print it.
- `binding`: `bind_expression` replaces quoted states by indices, given the parents' states.
- `evaluation`: `evaluate_expression` computes the value on arrays, and `fold_constants` simplifies a tree.
- `conditional`: the density and cumulative distribution of the value, given the variables. It composes the
  classes of `conditional_forms`.
- `linear_form`: recognizes a linear function of the variables plus normal noise.

`functions` and `distributions` define everything that an expression can call.
"""
