"""The exact commands to snapshot, in the order that they are typed. Only make.py imports this."""

# Most changes come while production is locked, since a refusal records the same call and is quicker.
COMMANDS = """
scale checkout to 8
scale payments to 10 at 8:00 for 3h
help
help rollback
pending
scheduled
audit
audit checkout in staging
lock checkout
unlock checkout
lock checkout for 2h database migration
lock payments in staging for 2 hours because QA needs it
unlock payments in staging
incident start checkout in production 500s at payment
incident note the failover began
incident hold
incident release
incident timeline
incident
incident end
lock production
status
status checkout
status checkout in staging
status payments on prod
Status CHECKOUT.
`status checkout`
history checkout
logs checkout since 15m filter "in staging"
logs checkout since 2 hours
logs checkout filter boom!
logs checkout filter 'timed out' in staging
deploy checkout v2 to production
deploy checkout v2 in staging
deploy v2 checkout on prod
Deploy CHECKOUT V1-RC to staging canary 1
deploy checkout `sha256:ab12` to prod
deploy checkout 9fceb02 to prod
deploy checkout from staging to production
deploy checkout v2
promote checkout from staging
promote checkout from prod to staging
rollback checkout
roll back checkout!
rollback checkout to last-stable
rollback checkout to v1.4.1 in staging
rollback checkout because it throws 500s
rollback checkout reason "bad build"
scale checkout to 4 replicas
scale checkout to 1 replica
scale checkout to 5 pods in staging
scale checkout to 1 pod
scale checkout by +3 for 2h
scale checkout by -2 for 1h30m
scale checkout by x1.5 for 90 minutes
scale payments +2
scale payments x2
scale payments by 3
scale payments to 10 at 5pm
scale payments to 10 at tomorrow 08:00
scale payments to 10 at 08:00 tomorrow
scale payments to 10 tomorrow at 08:00
scale payments to 10 tomorrow 08:00
restart payments in staging
restart checkout at 17:00
restart chekout
unlock production
""".strip().splitlines()
