"""Incidents on the test cluster, played by Handrail and by a kubectl runbook."""
