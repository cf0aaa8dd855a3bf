"""As much of Alertmanager's API as silences need. The real program cannot run on the simulation's clock."""

from datetime import datetime
from email.utils import format_datetime

from aiohttp import web


class Alertmanager:
    def __init__(self, clock):
        self._clock, self._silences = clock, {}

    def silenced(self):
        """The services that a silence covers now."""
        active = (each for each in self._silences.values() if self._is_active(each))
        return {m["value"] for each in active for m in each["matchers"] if m["name"] == "service"}

    async def handle(self, request):
        path, _, name = request.path.removeprefix("/api/v2/").partition("/")
        match request.method, path:
            case "GET", "status":
                return web.json_response(
                    {}, headers={"Date": format_datetime(self._clock.now(), usegmt=True)}
                )
            case "GET", "alerts":
                return web.json_response([])
            case "GET", "silences":
                return web.json_response([self._shown(each) for each in self._silences.values()])
            case "POST", "silences":
                silence = await request.json()
                name = silence.setdefault("id", f"silence-{len(self._silences) + 1}")
                self._silences[name] = silence
                return web.json_response({"silenceID": name})
            case "GET", "silence" if name in self._silences:
                return web.json_response(self._shown(self._silences[name]))
            case "DELETE", "silence" if name in self._silences:
                self._silences[name]["endsAt"] = self._clock.now().isoformat()
                return web.json_response({})
        raise web.HTTPNotFound

    def _is_active(self, silence):
        return datetime.fromisoformat(silence["endsAt"]) > self._clock.now()

    def _shown(self, silence):
        return silence | {"status": {"state": "active" if self._is_active(silence) else "expired"}}
