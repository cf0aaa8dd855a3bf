"""A real OpenSSH server on loopback."""

import asyncio
import getpass
import os
from pathlib import Path

import pytest

from backends.contract import Deploy, Refused
from tests.backends.git.estate import text_of
from tests.backends.git.remote import run
from tests.postgres import free_port

pytestmark = pytest.mark.gitops_lab


async def test_a_commit_goes_over_ssh_to_a_known_host_only(estate, tmp_path):
    tools, port = Path(os.environ["HANDRAIL_TEST_GITOPS_TOOLS"]), free_port()
    await estate.start(
        {"shop.yaml": text_of(estate.workload("shop"))}, environ={"PATH": f"{os.environ['PATH']}:{tools}"}
    )
    for name in ("host", "bot", "stranger"):
        await run(tools / "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / name)
    (tmp_path / "known").write_text(f"[127.0.0.1]:{port} {(tmp_path / 'host.pub').read_text()}")
    (tmp_path / "none").touch()
    settings = [
        f"ListenAddress 127.0.0.1:{port}",
        f"HostKey {tmp_path / 'host'}",
        f"AuthorizedKeysFile {tmp_path / 'bot.pub'}",
        "AuthenticationMethods publickey",
        "StrictModes no",
        "PidFile none",
    ]
    (tmp_path / "sshd_config").write_text("\n".join(settings))
    server = await asyncio.create_subprocess_exec(
        tools / "sshd", "-D", "-e", "-f", tmp_path / "sshd_config", stderr=asyncio.subprocess.PIPE
    )
    try:
        assert b"listening" in (line := await server.stderr.readline()), line
        git = {
            "url": f"ssh://{getpass.getuser()}@127.0.0.1:{port}{estate.remote.bare}",
            "token_env": None,
            "ssh_key_file": str(tmp_path / "bot"),
            "known_hosts_file": str(tmp_path / "known"),
        }
        wrong = {
            "known_hosts_file": ("none", "Host key verification"),
            "ssh_key_file": ("stranger", "Permission denied"),
        }
        for key, (file, cause) in wrong.items():
            with pytest.raises(Refused, match=cause):
                await estate.bind("shop.yaml", **git | {key: str(tmp_path / file)}).prepare(
                    Deploy(revision="v2")
                )
        _, text = await estate.commit("shop.yaml", Deploy(revision="v2"), **git)
        assert f"{estate.repository}:v2@sha256:" in text
    finally:
        server.terminate()
        await server.communicate()
