"""Readings from Prometheus, or from anything that speaks its query API."""

from backends.prometheus.client import Prometheus
from backends.prometheus.metrics import ServiceMetrics

__all__ = ["Prometheus", "ServiceMetrics"]
