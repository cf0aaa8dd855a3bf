# An example config. Only `backends`, `environments` and `services` are required.
database: sqlite:///handrail.db
listen: 127.0.0.1:8080

# plugins: [handrail-pause] # installed packages that add actions or backends; no other is loaded

slack:
  command: /ops
  audit_channel: C0AUDIT000

# Optional. Without it, only the embedded model is used.
models:
  default: # anthropic, openai, google, bedrock or openai-compatible
    provider: openai-compatible
    name: local
    base_url: http://127.0.0.1:18080/v1
    timeout: 30s

backends:
  main:
    kind: kubernetes # `kubeconfig` and `context` are optional; in a pod, its service account is used

# Optional, and an environment may have its own.
metrics:
  kind: prometheus
  url: http://127.0.0.1:9090

# Optional. An alert's `service` label, with `environment` or `namespace`, finds its service.
alerts:
  channel: C0OPS00000

# Optional. A client may name the Slack `user` that it acts for, who then counts as the requester.
mcp:
  channel: C0OPS00000
  clients:
    agent: {token_env: AGENT_TOKEN, environments: [staging], holders: [U0123456789]}

environments:
  production:
    aliases: [prod]
    default: true
    backend: main
    namespace: shop
    channels: [C0OPS00000] # where changes may be asked for; omit for anywhere
    requesters: [U0ALICE000, S0ENGINEER] # users or user groups; omit for every full member
    approvers: [U0BOB00000, U0CAROL000, S0ONCALL00]
    approvals: 1
    self_approval: [rollback, restart, scale-up] # true, false (the default) or a list; approvers only
    approval_expiry: 15m
  staging:
    aliases: [stg, stage]
    backend: main
    namespace: shop-staging
    approvers: [S0ENGINEER]
    self_approval: true

# Optional. Any service key may be set here, and overridden per service and per environment.
defaults:
  verify: # these four durations are also the built-in values
    timeout: 10m
    hold: 30s # healthy for this long before it counts as succeeded
    stable_after: 15m # healthy for this long before it is the preferred rollback target
    watch: 15m # a regression within this time is still reported in the thread
    on_failure: offer-rollback # or `rollback`
    error_rate:
      max: 2%
      min_requests: 20
      # Also $service. $pods is a regular expression for the pods under test; $window is a duration.
      requests: sum(increase(http_requests_total{namespace="$namespace",pod=~"$pods"}[$window]))
      errors: sum(increase(http_requests_total{namespace="$namespace",pod=~"$pods",code=~"5.."}[$window]))

# A service is a Deployment of the same name in every environment unless it says otherwise.
services:
  checkout:
    replicas: {min: 1, max: 40} # a service with no `replicas` cannot be scaled
    resources: {memory: {min: 128Mi, max: 4Gi}, cpu: {max: 4}} # nor resized with no `resources`
    settings: {NEW_CART: [true, false], POOL_SIZE: {min: 1, max: 50}} # all that `set` may set
    verify: {hold: 1m}
  payments-api:
    aliases: [payments]
    container: app
    replicas: {min: 2, max: 20}
    environments:
      staging: {workload: deployment/payments, replicas: {min: 0, max: 4}}
  search:
    workload: statefulset/search
    replicas: {min: 0, max: 30}
  web-frontend:
    aliases: [frontend]
    replicas: {min: 1, max: 40}
  billing-worker:
    replicas: {min: 0, max: 30}
    verify: {error_rate: null}
  auth:
    replicas: {min: 1, max: 12}

# Deployed and rolled back on one card, in this order.
groups:
  billing: {services: [billing-worker, payments-api]}

pipelines:
  everywhere: {waves: [[staging], [production]]}
