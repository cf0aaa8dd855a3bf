"""What runs and how it is doing, whoever changed it: the tracker, gates, and the judging of health."""
