"""What lessons call. `academy` itself exports the functions, and `magics` holds the cell magics."""
