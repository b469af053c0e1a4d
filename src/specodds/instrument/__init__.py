"""How photons become counts: the response as a matrix, and its resolution."""
