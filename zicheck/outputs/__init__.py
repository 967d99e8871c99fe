"""A result as terminal text, tables, JSON and AnnData. No statistic is computed here."""
