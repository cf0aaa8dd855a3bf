# The catalogue that the files here are labelled against. `handrail eval` reaches no backend.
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
