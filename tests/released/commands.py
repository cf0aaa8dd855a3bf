"""The exact commands to snapshot, in the order that they are typed. Only make.py imports this."""

# Most changes come while production is locked, since a refusal records the same call and is quicker.
COMMANDS = """
scale checkout to 8
scale payments to 10 at 8:00 for 3h
help
help rollback
locks
handover
pending
scheduled
audit
audit checkout in staging
deploy orders v2 to production
deploy web v3 to staging then production
deploy orders v4 to everywhere
restart worker and web
scale worker and web to 5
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
versions
versions checkout
history
history since 2h
history checkout since 2h
history orders
status orders
logs orders
diagnose
diagnose checkout in staging
undo checkout
undo checkout in staging
rollback checkout to last-config-change
rollback checkout to last-image-change
rollback checkout to last-env-change
rollback checkout to last-replicas-change
rollback since 2h
rollback orders
promote checkout
abort checkout
restart checkout instance checkout-7f95b975b8-9qz74
resize web memory 512Mi
resize web memory 1Gi cpu 2 for 2h
resize web cpu 500m
set web NEW_CART=false
set web pool_size=20 for 2h
run invoices
run invoices REGION=eu
suspend invoices
suspend invoices for 6h
resume invoices
silence checkout for 1h
silence checkout for 30m alert HighErrorRate
unlock production
lock orders for 1h
unlock orders
""".strip().splitlines()
