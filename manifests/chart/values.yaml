# Required. No image is published: build the Dockerfile and push it to your registry.
image:
  repository: ""
  tag: "" # the chart's appVersion when empty
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Required. The text of handrail.yaml (--set-file config=handrail.yaml), or the same as a block of keys.
# The chart overrides its `listen` and `database`. A change is picked up without a restart.
config:

# Required. The name of a Secret that you made. Each of its keys becomes an environment variable:
# SLACK_BOT_TOKEN, SLACK_APP_TOKEN or SLACK_SIGNING_SECRET, and any other that the config needs.
existingSecret: ""

# More than 1 needs PostgreSQL.
replicas: 1

database:
  kind: sqlite # or postgresql, with its URL under HANDRAIL_DATABASE_URL in a Secret
  sqlite:
    persistent: true # false loses the audit log and the release history with the pod
    existingClaim: ""
    size: 5Gi
    storageClass: "" # the default class when empty. Use block storage: SQLite's locks fail on NFS.
  postgresql:
    secretName: "" # `existingSecret` when empty
    secretKey: HANDRAIL_DATABASE_URL

# A Role and its binding in each of these namespaces. Nothing is granted cluster-wide.
rbac:
  namespaces: [] # where your services run
  argocdNamespaces: [] # where the Applications and projects are, to read, refresh, sync and pause them
  fluxNamespaces: [] # where Flux's sources, Kustomizations and HelmReleases are, for the same
  # Records that a Secret changed. Handrail asks only for metadata, but Kubernetes has no right that narrow.
  watchSecrets: false
  # Names of pull secrets that Handrail may read in `namespaces`, for a backend with `pull_secrets: true`.
  pullSecrets: []
  # Without one of these, its check or action says what it lacks, and so does `handrail doctor`.
  diagnose: true # lists Services, Ingresses, disruption budgets, claims, quotas, limit ranges, service accounts and VPAs
  evictPods: true # restarts one pod
  runJobs: true # runs a CronJob now
  readNodes: false # a ClusterRole, to read nodes, priority classes and runtime classes

serviceAccount:
  annotations: {}

service:
  port: 8080

resources:
  requests: {cpu: 100m, memory: 384Mi}
  limits: {memory: 768Mi}

# For a kubeconfig, registry logins, an SSH key or a CA.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
