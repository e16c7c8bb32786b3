"""Every reader gives the same for a file however it was saved, or else a ValueError."""

import io
import json
import os
import tempfile
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st
from support import READ
from xopen import xopen

from recov_env._util import files, parsing
from recov_env.core.classifier import Classifier
from recov_env.core.noise import load_noise
from recov_env.integrations.mcp.proxy.declarations import ToolFile
from recov_env.logs.fitting.log import open_log
from recov_env.policies.exemplars.retrieval import load_bank
from recov_env.policies.llm.config import LlmConfig
from recov_env.policies.loading import load_plan_policy
from recov_env.studies.pipeline.items import load_items
from recov_env.studies.pipeline.stages import load_stages
from recov_env.tasks.plans.importers.api_bank import import_api_bank
from recov_env.tasks.plans.importers.plans import Import
from recov_env.tasks.plans.importers.transcripts import import_transcripts
from recov_env.tasks.plans.loading import load_tasks
from recov_env.training.lora.examples import read_trajectories


def traces(path):
    import_transcripts(path, result := Import(0.6, 0.8, 0, {}))
    if not result.tasks:
        raise ValueError(f"{path}: {result.skipped}")
    return list(result.tasks.values())


def calls(path):
    with open_log([path], {}, None, Classifier()) as (_, found):
        return list(found)


def trace(text):
    call = {"id": "c", "type": "function", "function": {"name": "get_x", "arguments": "{}"}}
    return {
        "id": "run",
        "messages": [
            {"role": "user", "content": text},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c", "content": "1"},
        ],
    }


def exemplar(text):
    return {"class": "partial_execution", "advice": text, "recovery": ["call"], "failures": [text]}


RECORDS = {
    "tasks": (load_tasks, lambda text: {"id": text, "steps": [READ]}),
    "traces": (traces, trace),
    "items": (lambda path: load_items(path, 1), lambda text: {"question": text, "answer": 1}),
    "logs": (calls, lambda text: {"time": 1, "tool": text, "status": 200}),
    "trajectories": (lambda path: [each.messages for each in read_trajectories(path, 9, 0)], trace),
}
DOCUMENTS = {
    "noise": (load_noise, lambda text: {"tools": {text: {"gone": 0.1}}}),
    "policies": (LlmConfig.read, lambda text: {"backend": "openai", "model": text}),
    "banks": (load_bank, lambda text: {"exemplars": [exemplar(text)]}),
    "tool files": (ToolFile.read, lambda text: {"tools": {"pay": {"same": [text]}}}),
    "stages": (load_stages, lambda text: {"stages": [{"name": text, "prompt": text}]}),
}
READERS = RECORDS | DOCUMENTS

words = st.text("aZ é ß 日本 ' \" \\ # : 🙂", min_size=1).filter(str.strip)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3)
    ),
    max_leaves=6,
)


def reading(kind, data):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "file.jsonl" if kind in RECORDS else "file.yaml")
        path.write_bytes(data)
        return READERS[kind][0](path)


@pytest.mark.parametrize("kind", READERS)
@given(
    text=words,
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    blank=st.sampled_from(["", "\n", " \n\n"]),
    indent=st.sampled_from([None, 2]),
    as_array=st.booleans(),
)
def test_however_it_was_saved(kind, text, encoding, ending, blank, indent, as_array):
    value = READERS[kind][1](text)
    clean = reading(kind, json.dumps(value, ensure_ascii=False).encode())
    saved = json.dumps(
        [value] if as_array and kind in RECORDS else value, ensure_ascii=False, indent=indent
    )
    assert clean
    assert reading(kind, f"{blank}{saved}\n{blank}".replace("\n", ending).encode(encoding)) == clean


def damaged(value, draw):
    if isinstance(value, dict | list) and value and draw(st.integers(0, 3)):
        key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
        copy = value.copy()
        copy[key] = damaged(value[key], draw)
        return copy
    return draw(json_values)


@pytest.mark.parametrize("kind", READERS)
@given(data=st.data())
def test_damage_is_read_or_refused_in_one_line(kind, data):
    text = json.dumps(damaged(READERS[kind][1]("a"), data.draw)).encode()
    try:
        reading(kind, data.draw(st.just(text) | st.just(text[:-2]) | st.binary(max_size=20)))
    except ValueError as error:
        assert type(error) is ValueError  # noqa: PT017
        assert "file." in str(error) or "item" in str(error)  # noqa: PT017


@pytest.mark.parametrize("kind", READERS)
@pytest.mark.parametrize("depth", [150, 200_000])
def test_deep_nesting_is_refused(kind, depth):
    with pytest.raises(ValueError, match="the limit is 100 levels"):
        reading(kind, b"[" * depth + b"]" * depth)


def decoded(data):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "file.csv")).write_bytes(data)
        return files.read_text(path)


# What a detector could take for the signature of a binary format, or for a declared encoding.
openings = st.sampled_from(["", "BMW,", "ID3,", "%PDF-", "# coding: cp1252\n", "\x1b[1m", "+/v8"])
# Accents that come first, across the edge of a block, and long after the start.
paddings = st.sampled_from([0, 65_534, 65_535, 300_000]).map(lambda size: "a" * size)
WESTERN = bytes(range(1, 256)).decode("cp1252", "ignore").replace("\r", "")


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")],
)
@given(openings, paddings, st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")))
@example("", "a", "é🙂日" * 50_000)
def test_unicode_comes_back_as_it_was_written(mark, encoding, opening, padding, ending):
    text = opening + padding + ending + ","
    assert decoded((mark + text).encode(encoding)) == text


@given(openings, paddings, st.text(WESTERN))
def test_windows_1252_comes_back_as_it_was_written(opening, padding, ending):
    text = opening + padding + ending + ",1\n"  # at the very end, accents can look like cut UTF-8
    data = text.encode("cp1252")
    is_also_utf_8 = data.decode(errors="ignore").encode() == data
    has_a_mark = text.startswith(("ÿþ", "þÿ", "ï»¿", "ÿØÿ"))  # the last is JPEG's
    assume(text.isascii() or not (is_also_utf_8 or has_a_mark))
    assert decoded(data) == text


def test_a_last_byte_can_be_the_only_sign_of_windows_1252():
    for character in WESTERN:
        assert decoded(f"Zo{character}".encode("cp1252")) == f"Zo{character}"


@given(st.lists(st.sampled_from(["\r", "\n", "\r\n", "é", "a" * 65_533, "\x0c"]), max_size=8))
def test_lines_end_where_pythons_do(pieces):
    data = "".join(pieces).encode()
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "file.csv")).write_bytes(data)
        assert list(files.read_lines(path)) == list(io.TextIOWrapper(io.BytesIO(data), "utf-8"))


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst"])
def test_a_compressed_file_is_read_whatever_its_name_and_a_cut_one_is_refused(tmp_path, suffix):
    with xopen(path := tmp_path / f"log.csv.{suffix}", "wt", threads=0) as file:
        file.write(text := "".join(f"{n},café\n" for n in range(5000)))
    assert decoded(path.read_bytes()) == text
    with pytest.raises(ValueError, match=r"cannot read .*file\.csv: "):
        decoded(path.read_bytes()[:-50])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("row", ["1,get,200", "1,café,200"])
def test_a_large_file_is_streamed(tmp_path, encoding, row):
    (path := tmp_path / "log.csv").write_text(f"{row:500}\n" * 10_000 + "€\n", encoding)
    next(files.read_lines(path))  # for its imports
    tracemalloc.start()
    try:
        assert {line.strip() for line in files.read_lines(path)} == {row, "€"}
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 4
    finally:
        tracemalloc.stop()


@pytest.mark.skipif(not Path("/dev/fd").is_dir(), reason="pipes have no paths here")
def test_a_pipe_is_read():
    output, into = os.pipe()
    with os.fdopen(output):
        with os.fdopen(into, "wb") as pipe:
            pipe.write("name: café".encode())
        assert files.read_document(Path(f"/dev/fd/{output}")) == {"name": "café"}


@pytest.mark.parametrize("kind", READERS)
@pytest.mark.parametrize(
    "data",
    [
        b"\xff\xd8\xff\xe0\0\x10JFIF\0",
        b"SQLite format 3\0",
        "time,café".encode("utf-16-le"),
        "time,café".encode("utf-32"),
        b"gone: 0\n# \x81",
    ],
    ids=["JPEG", "SQLite", "UTF-16 without a mark", "UTF-32", "no letter of Windows-1252"],
)
def test_what_is_not_text_is_refused(kind, data):
    with pytest.raises(ValueError, match=r"file\.\w+ is not UTF-8 text; save the file as"):
        reading(kind, data)


def test_huge_documents_are_refused():
    with pytest.raises(ValueError, match="the limit is 1,048,576 characters"):
        reading("noise", b"#" * (parsing.MAX_YAML + 1))
    aliases = [f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(12)]
    with pytest.raises(ValueError, match="the limit is 200,000 values"):
        reading("noise", "\n".join(["a0: &a0 [1]", *aliases]).encode())


@pytest.mark.parametrize("version", ["1.0", '"1"'])
def test_a_version_is_read_as_any_other_number(version):
    assert reading("noise", f"version: {version}\ngone: 0.1".encode()).gone == 0.1


def test_no_break_spaces_in_yaml_are_named():
    with pytest.raises(ValueError, match="no-break spaces"):
        reading("noise", "gone:\xa00.1\nauth: 0.1".encode())


def test_json_with_tabs_is_read_under_any_suffix():
    assert reading("noise", b'{\n\t"gone": 0.1\n}').gone == 0.1


def test_a_policys_suffix_may_be_in_capitals(tmp_path):
    (tmp_path / "CALL.PY").write_text("def policy(obs): return 0")
    assert load_plan_policy(tmp_path / "CALL.PY").name.endswith("CALL.PY")


@pytest.mark.parametrize("delimiter", ",;")
def test_api_banks_table_however_it_was_saved(tmp_path, delimiter):
    source = "description = 'Looks up.'\ninput_parameters = {'word': {'type': 'str'}}"
    table = f'类名{delimiter}api_info\nWiki{delimiter}"{source}"\n'
    (tmp_path / "all_apis.csv").write_text(table, encoding="utf-8-sig")
    call = {"role": "API", "api_name": "Wiki", "param_dict": {}, "result": {"output": 1}}
    (tmp_path / "a.jsonl").write_text(f'{{"role": "User", "text": "Hi"}}\n{json.dumps(call)}')
    import_api_bank(tmp_path, result := Import(0.6, 0.8, 0, {}))
    assert result.tasks["a"].tools[0]["function"]["description"] == "Looks up."
