"""Writes the ledger: what each reading of a workload or its config shows to have changed, and who did it."""
