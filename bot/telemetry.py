"""What the bot reports about itself."""

from contextvars import ContextVar

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

# The log formatter adds this to every line.
current_operation: ContextVar[str | None] = ContextVar("operation", default=None)


class Telemetry:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "handrail_requests", "Requests answered", ["action", "result"], registry=registry
        )
        self.verdicts = Counter(
            "handrail_verdicts", "Operations ended", ["action", "verdict"], registry=registry
        )
        self.approval_wait = Histogram(
            "handrail_approval_wait_seconds",
            "From preview to the last approval",
            buckets=(5, 15, 30, 60, 120, 300, 600, 900, 1800),
            registry=registry,
        )
        self.outbox_depth = Gauge("handrail_outbox_depth", "Messages waiting to be sent", registry=registry)
        self.model_cost = Counter("handrail_model_cost_dollars", "Model cost", ["model"], registry=registry)
        self.model_tokens = Counter(
            "handrail_model_tokens", "Model tokens", ["model", "direction"], registry=registry
        )
