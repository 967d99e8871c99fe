"""A result as terminal text, tables, JSON, plots and HTML. Nothing is computed here."""
