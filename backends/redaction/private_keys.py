"""Private keys in PEM, also behind log prefixes or with one end cut off."""

from collections.abc import Iterator

from backends.redaction.spans import TIMESTAMP, Span, searcher

_LONGEST_KEY = 16_384
_KEY_EDGE = searcher(r"-{4,5} ?(?:BEGIN|END) [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)? ?-{4,5}")
_KEY_BODY = searcher(r"[A-Za-z0-9+/]{40}|Proc-Type:|DEK-Info:")
_KEY_SCRAP = searcher(r"\s*[A-Za-z0-9+/]*=*\s*")


def private_keys(data: bytes) -> Iterator[Span]:
    if b"PRIVATE KEY" not in data:
        return
    edges = [(*match.span(), b"BEGIN" in match.group()) for match in _KEY_EDGE.finditer(data)]
    done = 0
    for index, (start, end, begins) in enumerate(edges):
        if start < done:
            continue
        following = edges[index + 1] if index + 1 < len(edges) else (len(data), len(data), True)
        if not begins:
            start = _key_start(data, done, start)
        elif not following[2] and following[0] - end < _LONGEST_KEY:
            end = following[1]
        else:
            end = _key_end(data, end, following[0])
        yield start, end
        done = end


def _is_scrap(line: bytes) -> bool:
    stamp = TIMESTAMP.match(line)
    return bool(_KEY_SCRAP.fullmatch(line, stamp.end() if stamp else 0))


def _key_end(data: bytes, at: int, limit: int) -> int:
    """Where a key stops whose END line was cut off. Its last line may be short."""
    first, *lines = data[at:limit].split(b"\n")
    end = at + len(first)
    for line in lines:
        if not _KEY_BODY.search(line) and not _is_scrap(line):
            short = line.rpartition(b" ")[2].strip()
            # Behind a log prefix, a short last line shows only by its mixed case.
            if short != short.lower() and not short.istitle() and _is_scrap(short):
                end += len(line) + 1
            break
        end += len(line) + 1
    return end


def _key_start(data: bytes, limit: int, at: int) -> int:
    """Where a key starts whose BEGIN line was cut off. Its first and last lines may be short."""
    *lines, last = data[limit:at].split(b"\n")
    start = at - len(last)
    for count, line in enumerate(reversed(lines)):
        short_last = count == 0 and len(lines) > 1 and _KEY_BODY.search(lines[-2])
        if not (short_last or _KEY_BODY.search(line) or _is_scrap(line)):
            break
        start -= len(line) + 1
    return start
