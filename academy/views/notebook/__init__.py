"""Cell outputs: HTML that needs no script, with plain text for where HTML cannot be shown."""
