"""The Slack app's manifest. The files in manifests/ are made from this, and a test keeps them so."""

import json
from urllib.parse import quote

from backends.contract import Json

SCOPES = {
    "app_mentions:read": "hearing mentions",
    "chat:write": "answering",
    "commands": "the slash command and the message shortcut",
    "im:history": "DMs",
    "users:read": "telling members from guests and outsiders",
    "usergroups:read": "user groups in policy",
    "channels:read": "channel names, and whether a channel is shared with outsiders",
    "groups:read": "the same for private channels",
    "channels:history": "answers in a thread without a mention, and alert posts as context",
    "groups:history": "the same for private channels",
    "files:write": "charts, log files and postmortem drafts",
}
# An app that was installed without these still works. Each says what it then lacks.
OPTIONAL_SCOPES = {
    "mpim:history": "in a group DM only mentions are heard",
    "mpim:read": "in a group DM only mentions are heard",
    "im:write": "a DM whose answer from Slack was lost may show twice for a moment",
}


def creation_link(command: str = "/ops", request_url: str | None = None) -> str:
    """Opens Slack's "Create an app" with the manifest filled in."""
    compact = json.dumps(manifest(command, request_url), separators=(",", ":"))
    return f"https://api.slack.com/apps?new_app=1&manifest_json={quote(compact, safe='')}"


def manifest(command: str = "/ops", request_url: str | None = None) -> Json:
    """For Socket Mode, or for signed HTTP at `request_url`."""

    def url(key: str) -> Json:
        return {key: request_url} if request_url else {}

    slash = {
        "command": command,
        "description": "Deploy, roll back, scale or look",
        "usage_hint": "rollback checkout",
        "should_escape": False,
    }
    events = [
        "app_home_opened",
        "app_mention",
        "message.channels",
        "message.groups",
        "message.im",
        "message.mpim",
    ]
    return {
        "display_information": {
            "name": "Handrail",
            "description": "Previews, applies and verifies changes for on-call engineers",
        },
        "features": {
            "app_home": {
                "home_tab_enabled": True,
                "messages_tab_enabled": True,
                "messages_tab_read_only_enabled": False,
            },
            "bot_user": {"display_name": "Handrail", "always_online": True},
            "shortcuts": [
                {
                    "name": "Add to timeline",
                    "type": "message",
                    "callback_id": "add_to_timeline",
                    "description": "Add to this channel's incident timeline",
                }
            ],
            "slash_commands": [slash | url("url")],
        },
        "oauth_config": {"scopes": {"bot": sorted([*SCOPES, *OPTIONAL_SCOPES])}},
        "settings": {
            "event_subscriptions": url("request_url") | {"bot_events": events},
            "interactivity": {"is_enabled": True} | url("request_url"),
            "org_deploy_enabled": True,
            "socket_mode_enabled": not request_url,
            "token_rotation_enabled": False,
        },
    }
