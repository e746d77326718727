"""The workbench: a graphical editor in which to build, query and tune a network.

`api` defines every operation as a function from JSON to JSON over a `Session`. `server` exposes the
operations over HTTP, and `widget` in a notebook. The sources of the page are in `frontend/`.

`document` holds the undo history, which `edits` and `clipboard` extend, `storage` saves and `recovery` keeps
through a crash. `table`, `learning`, `continuous`, `decisions` and `temporal` each serve the page's directory
of the same name.
"""
