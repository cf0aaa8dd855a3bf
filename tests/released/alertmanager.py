"""A stand-in for Alertmanager's silences, whose state a fixture can hold. No alert ever fires in it."""

from email.utils import format_datetime

from aiohttp import web


class Alertmanager:
    def __init__(self, clock, silences=()):
        self.clock, self.silences = clock, list(silences)

    @property
    def states(self):
        return [each["status"]["state"] for each in self.silences]

    async def handle(self, request):
        resource, _, name = request.path.removeprefix("/api/v2/").partition("/")
        if resource == "silence":
            [answer] = [each for each in self.silences if each["id"] == name]
            if request.method == "DELETE":
                answer["status"] = {"state": "expired"}
        elif request.method == "POST":
            answer = {"silenceID": (name := f"silence-{len(self.silences) + 1}")}
            self.silences.append(await request.json() | {"id": name, "status": {"state": "active"}})
        else:
            answer = {"silences": self.silences, "alerts": [], "status": {}}[resource]
        return web.json_response(answer, headers={"Date": format_datetime(self.clock.now(), usegmt=True)})
