"""What drives an estimate, and what would overturn it."""
