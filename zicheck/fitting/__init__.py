"""Count families fitted per gene, and the built-in model's components."""
