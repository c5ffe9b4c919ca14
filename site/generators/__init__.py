"""The parts of the site that are computed from the product at build time."""
