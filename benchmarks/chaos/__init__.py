"""The fault run: its replicas, people, platform and checker."""
