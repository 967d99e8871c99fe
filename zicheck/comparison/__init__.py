"""Count families and finished runs, side by side."""
