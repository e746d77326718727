"""The parameters of one node in the workbench: its grid, typed and pasted cells, and its kind."""
