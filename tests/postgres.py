"""A throw-away PostgreSQL server and a PgBouncer on loopback, from the machine's own binaries."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import psycopg
import pytest

POSTGRESQL = pytest.param("postgresql", marks=[pytest.mark.real_time, pytest.mark.server])
PGBOUNCER = pytest.param("pgbouncer", marks=POSTGRESQL.marks)
_BEHIND_POOLER = {}


def binaries():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    found = debian[-1] if debian else shutil.which("initdb")
    return Path(found).parent if found else None


def unpooled(url):
    """A dump is restored past the pooler, since it sets things for its whole session."""
    return _BEHIND_POOLER.get(url, url)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Postgres:
    def __enter__(self):
        self.port, self._folder = free_port(), Path(tempfile.mkdtemp(prefix="handrail-postgres-"))
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "-U", "handrail", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        self._run("pg_ctl", "stop", "-m", "immediate", check=False)
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self._folder} -F"
        self._run("pg_ctl", "start", "-w", "-l", str(self._folder / "log"), "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "-m", "fast")

    def new_database(self):
        server, name = f"postgresql://handrail@127.0.0.1:{self.port}", f"test_{uuid.uuid4().hex}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _run(self, program, *arguments, check=True):
        command = [binaries() / program, "-D", self._folder / "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=check, stdout=subprocess.DEVNULL)


class PgBouncer:
    """In transaction mode. Sessions are handed out in turn, so that nothing can come to rely on one."""

    program = shutil.which("pgbouncer", path=f"{os.environ.get('PATH', '')}{os.pathsep}/usr/sbin")

    def __init__(self, postgres):
        self._postgres, self.port = postgres, free_port()

    def __enter__(self):
        folder = self._postgres._folder
        (folder / "users").write_text('"handrail" ""\n')
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self._postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = trust\nauth_file = users\npool_mode = transaction\nserver_round_robin = 1\n"
            "server_idle_timeout = 5\nlog_connections = 0\nlog_disconnections = 0\nlog_stats = 0\n"
        )
        log = folder / "pgbouncer.log"
        with log.open("w") as output:
            command, user = [self.program, "pgbouncer.ini"], self._postgres._user
            self._process = subprocess.Popen(command, user=user, cwd=folder, stderr=output)
        while "process up" not in log.read_text():
            assert self._process.poll() is None, log.read_text()
            time.sleep(0.01)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def new_database(self):
        direct = self._postgres.new_database()
        pooled = direct.replace(f":{self._postgres.port}/", f":{self.port}/")
        _BEHIND_POOLER[pooled] = direct
        return pooled


@pytest.hookimpl(tryfirst=True)  # before `-m` picks tests by their marks
def pytest_collection_modifyitems(items):
    for item in items:
        if "postgres" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.server)


@pytest.fixture(scope="session")
def postgres():
    if not binaries():
        pytest.skip("PostgreSQL is not installed")
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def pgbouncer(postgres):
    if not PgBouncer.program:
        pytest.skip("PgBouncer is not installed")
    with PgBouncer(postgres) as pooler:
        yield pooler


@pytest.fixture(params=["sqlite", POSTGRESQL, PGBOUNCER])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/handrail.db"
    return request.getfixturevalue("pgbouncer" if request.param == "pgbouncer" else "postgres").new_database()
