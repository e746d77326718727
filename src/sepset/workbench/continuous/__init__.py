"""Continuous variables in the workbench: the fields of an equation, and densities and estimates."""
