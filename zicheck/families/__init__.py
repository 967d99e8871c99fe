"""Count families, and regression on any of them."""
