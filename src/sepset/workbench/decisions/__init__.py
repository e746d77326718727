"""Influence diagrams in the workbench: their edit operations, and their strategy under findings."""
