"""Dynamic networks in the workbench."""
