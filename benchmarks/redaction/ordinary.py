"""Lines with no secret, most of them chosen to look as if they had one."""

import uuid

from benchmarks.redaction.forms import hexadecimal, rng

ORDINARY = [
    '10.0.{n}.4 - - "GET /api/cart/{uuid}?page={n} HTTP/1.1" 200 {n} "-" "Mozilla/5.0"',
    '{{"level":"info","msg":"order placed","trace_id":"{trace}","span_id":"{short}","ms":{n}}}',
    'level=warn msg="slow query" request_id={uuid} rows={n} cache_key=cart:{n}',
    "Pulled image registry.example.org/shop/{service}@sha256:{digest} in {n}ms",
    "image: registry.example.org:5000/shop/{service}:{short}",
    "deployed {service} at commit {commit}",
    "{service}: {n} of {n} ready",
    "{service}: v1.{n}.0 → v1.{n}.1",
    'MountVolume.SetUp failed for volume "creds": secret "{service}-creds" not found',
    "completion done tokens={n} prompt_tokens={n} max_tokens: {n}",
    "refreshing token for user {n}; token expires in {n}s",
    "failed to verify token: token is expired by {n}m",
    'FATAL: password authentication failed for user "{service}"',
    "password reset email sent to user {n}",
    "authorization: denied for role viewer",
    "    at com.shop.auth.TokenService.refresh(TokenService.java:{n})",
    '  File "/app/{service}/secret.py", line {n}, in load_password',
    "ETag: {trace} Idempotency-Key: {uuid}",
    "secretKeyRef: {{name: {service}, key: password}}",
    "dial tcp {service}:8080: connection refused",
    "tests pass: {n} fail: 0",
    "GET /items?next_page_token={trace} 200",
    "    token = request.headers.get(name)",
    "PARTITION_KEY=orders-{n}",
    "error syncing secret: shop/{service}-tls",
    "token_count={n} input_tokens={n} passwordLength={n} token_type=Bearer",
    "password reset sent to user {n}; password_reset_at=2026-01-02T03:04:05Z",
    "API_KEY_FILE=/run/secrets/api-key TLS_KEY=/etc/tls/tls.key keystore.type=PKCS12",
    "{service}-7d9f8c6b5d-x2x9z: CrashLoopBackOff",
    "o.s.s.a.BadCredentialsException: Bad credentials",
    "c.s.auth.PasswordHasher : Rehashing for user {n}",
    "token.go:{n}: refreshed; secrets.go:{n}: reloaded {n} keys",
    "columns=['email', 'password', 'created_at']",
    "UPDATE users SET password = $1, token = ? WHERE id = {n}",
    'duplicate key value violates unique constraint "users_pkey"',
    "key={service}:cart:{uuid} hit=true routing_key=orders.created",
    "docker run -p 8080:{n} {service} && mkdir -p /srv/{service}",
    "POST /login 200 {n}ms; GET /auth/token 401; GET /oauth/authorize?state={short}",
    "git clone https://dana@git.example.com/{service}.git",
    "pass {n} of {n} done, {n} passed, bypass=cache passenger={n}",
    "signal=SIGTERM design=v2 author=dana keyboard=us assigned={n} monkey={n}",
    "The token is expired. Basic authentication needs a password policy.",
]


def ordinary(template: str) -> str:
    return template.format(
        n=rng.randrange(1, 999),
        uuid=uuid.UUID(int=rng.getrandbits(128)),
        trace=hexadecimal(32),
        short=hexadecimal(7),
        digest=hexadecimal(64),
        commit=hexadecimal(40),
        service=rng.choice(["checkout", "auth", "search", "token-service", "payments-api"]),
    )
