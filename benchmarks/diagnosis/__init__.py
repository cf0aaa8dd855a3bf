"""Generated drills: a seed picks a workload, its innocent past, and a fault to name and fix."""
