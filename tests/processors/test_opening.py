"""Files that stay open between two jobs."""

import numpy as np
import pytest
import uproot

from hh_analysis.processors.readers import opening
from hh_analysis.processors.readers.opening import close_idle_files, opened_for_a_chunk


def written(path, values):
    with uproot.recreate(path, compression=uproot.ZLIB(1)) as file:
        file.mktree("Events", {"x": np.int64}).extend({"x": np.array(values)})
    return str(path)


def used(location):
    with opened_for_a_chunk(location) as file:
        return file


def test_the_first_files_and_the_last_stay_open_within_the_limit(tmp_path, monkeypatch):
    close_idle_files()
    locations = [written(tmp_path / f"{n}.root", [n]) for n in range(6)]
    size = used(locations[0]).key("Events").data_uncompressed_bytes
    monkeypatch.setattr(opening, "_MOST_IDLE_BYTES", 3 * size)
    files = list(map(used, locations))
    assert [file.closed for file in files] == [False, False, True, True, True, False]
    assert used(locations[1]) is files[1]


def test_a_changed_file_is_opened_again(tmp_path):
    before = used(written(tmp_path / "a.root", [1]))
    after = used(written(tmp_path / "a.root", range(1000)))
    assert before.closed
    assert after["Events"]["x"].array().tolist() == list(range(1000))


def test_a_wrong_checksum_of_zlib_is_noticed(tmp_path):
    path = tmp_path / "a.root"
    branch = used(written(path, range(1000)))["Events"]["x"]
    content = bytearray(path.read_bytes())
    content[branch.member("fBasketSeek")[0] + branch.basket_compressed_bytes(0) - 1] ^= 1
    path.write_bytes(content)
    with pytest.raises(Exception, match="Decompression failed"):
        used(str(path))["Events"]["x"].array()


@pytest.mark.parametrize(("version", "expected"), [("5.7.7", False), ("5.10.0", True)])
def test_an_uproot_that_fails_with_libdeflate_keeps_to_zlib(monkeypatch, version, expected):
    monkeypatch.setattr("uproot.__version__", version)
    assert opening.has_libdeflate() is expected
