"""Whether any NB explains a gene's zeros."""
