# The catalogue that the files here are labelled against. `handrail eval` reaches no backend.
models:
  default: # tests/lab/model.sh serves this
    provider: openai-compatible
    name: local
    base_url: http://127.0.0.1:18080/v1
    timeout: 5m
    guarded: false

backends:
  main: {kind: kubernetes}

environments:
  production: {aliases: [prod], default: true, namespace: shop}
  staging: {aliases: [stg, stage], namespace: shop-staging}

services:
  checkout: {}
  payments-api: {aliases: [payments]}
  search: {}
  web-frontend: {aliases: [frontend]}
  billing-worker: {}
  auth: {}
