"""A change from its preview to its verdict: policy, approval, applying, verifying and follow-ups."""
