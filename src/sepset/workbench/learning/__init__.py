"""The data table of a network in the workbench: how it is read, attached and refitted to."""
