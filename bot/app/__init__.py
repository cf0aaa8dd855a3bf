"""Wiring: the registry, the routes and a running bot. The only place that names concrete backends."""
