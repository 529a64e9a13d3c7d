"""A log is followed past its cap, and whoever falls behind is told exactly what they missed."""

import shutil

import pytest

from harness.system.process.logs import CappedLog, LogFollower

LIMIT = 800
STREAM = b"".join(b"%d," % number for number in range(1500))


def catch_up(follower, seen):
    """Add what has come to `seen`, with a question mark for each byte that was missed."""
    while (more := follower.read()) != (b"", 0):
        seen += b"?" * more[1] + more[0]


@pytest.mark.parametrize("size", [750, len(STREAM)])
@pytest.mark.parametrize("every", [1, 17, 10_000])
def test_a_follower_gets_each_byte_or_its_count_even_after_the_folder_is_gone(tmp_path, every, size):
    (path := tmp_path / "job/stdout").parent.mkdir()
    log, seen, stream = CappedLog(path, LIMIT, is_watched=True), bytearray(), STREAM[:size]
    with path.open("rb") as file:
        follower = LogFollower(path, file, LIMIT)
        for turn, at in enumerate(range(0, size, 37), start=1):
            log.write(stream[at : at + 37])
            assert sum(each.stat().st_size for each in path.parent.iterdir()) <= LIMIT * 9 / 8
            if turn % every == 0:
                catch_up(follower, seen)
        log.close()
        shutil.rmtree(path.parent)
        catch_up(follower, seen)

    assert all(got in (sent, ord("?")) for got, sent in zip(seen, stream, strict=True))
    assert (seen[:700], seen[-100:]) == (stream[:700], stream[-100:])
    assert (b"?" in seen) == (every > 1 and size > LIMIT)
