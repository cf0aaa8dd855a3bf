"""What happens after a verdict: put-backs, automatic rollbacks, reminders and corrections."""
