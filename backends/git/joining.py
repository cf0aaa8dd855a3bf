"""Adds one service's edit to a commit that was planned for another."""

from dataclasses import replace

from backends.contract import Prepared, Refused
from backends.git import lines
from backends.git.formats import DesiredState
from backends.git.repository import File
from backends.git.service import GitService, committed_paths
from backends.kubernetes.foresight import FORESEEN


async def join(service: GitService, own: Prepared, joint: Prepared) -> Prepared:
    assert joint.shared
    step, so_far, tip = (
        own.steps[0],
        joint.steps[0].payload,
        await service.repository.tip(service.source.branch),
    )
    files = {each["path"]: each for each in so_far.get("files", ())}

    async def base(path: str, blob: str) -> tuple[File, str]:
        """The file on the branch, and its text in the commit so far."""
        if (file := await service.file(tip, path)).blob != blob:
            raise Refused(f"{path} changed while I was planning. Ask again.")
        return file, files[path]["text"] if path in files else file.text

    for each in step.payload.get("reverts", ()):
        file, text = await base(each["path"], each["blob"])
        if (merged := lines.merged(file.text, each["text"], text)) is None:
            raise Refused(
                f"Two of these changes need the same lines of {each['path']}. Ask for one at a time."
            )
        files[each["path"]] = each | {"text": merged}
    if desired := step.precondition.get("desired"):
        file, text = await base(service.path, step.precondition["blob"])
        text = await service.edited(replace(file, text=text), DesiredState(**desired))
        files[service.path] = {"path": service.path, "blob": file.blob, "text": text}
    titles = list(dict.fromkeys([*so_far.get("titles", ()), own.steps[0].payload["title"]]))
    title = "; ".join(titles) if len(titles) < 3 else f"{titles[0]}, and {len(titles) - 1} more"
    shared = {"title": title, "titles": titles, "files": list(files.values())}

    def with_every_file(words: str) -> str:
        for verb in ("Commit", "Commits"):
            if words.startswith(opening := f"{verb} {committed_paths(so_far)} to "):
                return f"{verb} {committed_paths(shared)} to {words.removeprefix(opening)}"
        return words

    steps = [
        each.model_copy(
            update={"payload": each.payload | shared, "description": with_every_file(each.description)}
        )
        for each in joint.steps[: joint.shared.steps]
    ]
    foreseen = steps[0].precondition.get(FORESEEN, [])
    if more := [each for each in step.precondition.get(FORESEEN, ()) if each not in foreseen]:
        precondition = steps[0].precondition | {FORESEEN: [*foreseen, *more]}
        steps[0] = steps[0].model_copy(update={"precondition": precondition})
    notes = tuple(map(with_every_file, joint.notes))
    return joint.model_copy(update={"steps": (*steps, *joint.steps[len(steps) :]), "notes": notes})
