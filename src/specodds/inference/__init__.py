"""The jobs that every method shares: modes, scans, profiles, crossings, simulations, p-values and doubts."""
