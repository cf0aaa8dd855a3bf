"""The `git` block of a service."""

import re
from pathlib import PurePosixPath
from string import Template
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import field_validator, model_validator

from backends.contract import Settings

Format = Literal["kustomize", "helm", "manifest"]
_SCP = re.compile(r"(?:[\w.-]+@)?(\w[\w.-]*):(?!:|//)(.+)")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def _host_and_path(url: str) -> tuple[str, str]:
    if found := _SCP.fullmatch(url):
        return found[1], found[2]
    return urlsplit(url).hostname or "", urlsplit(url).path


def slug_of(url: str) -> str:
    """`owner/repository`."""
    return "/".join(_host_and_path(url)[1].rstrip("/").removesuffix(".git").split("/")[-2:])


class HelmValues(Settings):
    """Dotted paths in the values file."""

    tag: str = "image.tag"
    digest: str | None = None  # a `digest` beside the tag is found by itself, if it is in use
    image: str | None = None  # instead of `tag`, where one value holds the whole reference
    replicas: str = "replicaCount"


class GitSource(Settings):
    url: str
    path: str  # may use $service, $environment and $namespace
    branch: str = "main"
    format: Format | None = None  # told from the file's name when left out
    name: str | None = None  # the workload's name in the file, if the cluster's is another
    values: HelmValues | None = None
    pin_digest: bool = True  # where that is safe; off, only tags are written
    token_env: str | None = None
    username: str = "x-access-token"
    ssh_key_file: str | None = None
    known_hosts_file: str | None = None
    pull_request: bool | None = None  # when left out: only if GitHub would refuse a push
    github_api: str | None = None  # for GitHub Enterprise
    author_name: str = "Handrail"
    author_email: str = "handrail@localhost"

    @field_validator("url")
    @classmethod
    def _a_repository(cls, value: str) -> str:
        if not (
            re.fullmatch(r"(https?|ssh)://[\w\[]\S*|file://.+|\.{0,2}/.+", value) or _SCP.fullmatch(value)
        ):
            raise ValueError(f'"{value}" is not a repository. Give its https:// or ssh address')
        if value.startswith("http") and "@" in urlsplit(value).netloc:
            raise ValueError("holds a login. Remove it, and set `username` and `token_env`")
        return value.rstrip("/")

    @field_validator("branch")
    @classmethod
    def _a_branch(cls, value: str) -> str:
        if not re.fullmatch(r"\w[\w./+@-]*", value) or re.search(r"\.\.|//|/\.|(/|\.|\.lock)$", value):
            raise ValueError(f'"{value}" is not a branch. Give a name such as main')
        return value.removeprefix("refs/heads/")

    @field_validator("path")
    @classmethod
    def _a_file(cls, value: str) -> str:
        path, template = PurePosixPath(value.replace("\\", "/").lstrip("/")), Template(value)
        if ".." in path.parts or not value.isprintable():
            raise ValueError(f'"{value}" is not inside the repository. Give the path from its root')
        if path.suffix not in (".yaml", ".yml", ".json") and path.name != "Kustomization":
            raise ValueError(f'"{value}" is not a YAML file. Name the file, such as apps/kustomization.yaml')
        if not template.is_valid() or set(template.get_identifiers()) - {
            "service",
            "environment",
            "namespace",
        }:
            raise ValueError(f'"{value}" has an unknown variable. Use $service, $environment or $namespace')
        return str(path)

    @field_validator("github_api")
    @classmethod
    def _an_api(cls, value: str | None) -> str | None:
        if value is not None and not re.fullmatch(r"https?://\S+", value):
            raise ValueError(f'"{value}" is not a URL. Write it like https://github.example.com/api/v3')
        return value and value.rstrip("/")

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        for url in map(urlsplit, (self.url, self.github_api or "")):
            if self.token_env and url.scheme == "http" and url.hostname not in _LOOPBACK:
                raise ValueError("would send its token unencrypted. Use https://")
        if self.pull_request and not (self.api and self.token_env):
            raise ValueError(
                "opens pull requests only on GitHub. Set `token_env`, and `github_api` for Enterprise"
            )
        return self

    @property
    def api(self) -> str | None:
        return self.github_api or (
            "https://api.github.com" if _host_and_path(self.url)[0] == "github.com" else None
        )

    @property
    def slug(self) -> str:
        return slug_of(self.url)

    def is_at(self, url: object) -> bool:
        """By name alone, since a controller may reach the repository by another protocol or a mirror."""
        return slug_of(str(url or "")).lower() == self.slug.lower()

    @property
    def file_format(self) -> Format:
        name = PurePosixPath(self.path).name.lower()
        if self.format or name.startswith("kustomization"):
            return self.format or "kustomize"
        return "helm" if self.values or "values" in name else "manifest"
