"""Whether any NB explains a gene's zeros. `steps.py` lists the steps."""
