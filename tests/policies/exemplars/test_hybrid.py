import pickle

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from retrieval import development_sets, score

from recov_env import evaluate
from recov_env.policies.exemplars.policy import ExemplarPolicy
from recov_env.policies.exemplars.retrieval import (
    PARAPHRASES,
    VERSION,
    Paraphrases,
    Retriever,
    load_bank,
)

OWN = """
exemplars:
  - class: invalid_invocation
    advice: Stop at once.
    recovery: [give_up]
    failures: [503 Service Temporarily Unavailable, ledger locked by another writer]
"""


@pytest.fixture
def hybrid():
    return Retriever(load_bank(), "hybrid")


def test_each_paraphrase_is_new_and_belongs_to_an_exemplar():
    bank, more = load_bank(), Paraphrases.read_file(PARAPHRASES, VERSION)
    assert set(more.failures) == {exemplar.advice for exemplar in bank}
    lists = [*more.failures.values(), more.unrelated, *(exemplar.failures for exemplar in bank)]
    texts = [text.lower() for each in lists for text in each]
    assert len(set(texts)) == len(texts)


def test_the_older_methods_keep_their_identity():
    assert ExemplarPolicy("exemplar").identity() == "exemplar lexical 03d103fa85d8f213"


def test_an_unknown_method_names_the_known_ones():
    with pytest.raises(ValueError, match="one of 'embeddings', 'lexical', 'hybrid', not 'both'"):
        Retriever(load_bank(), "both")


@pytest.mark.downloads
@pytest.mark.parametrize("name", list(development_sets()))
def test_it_is_right_on_most_of_the_development_texts(hybrid, name):
    found = score(hybrid, development_sets()[name])
    assert found["right"] >= 0.85 * found["of"]


@pytest.mark.downloads
@pytest.mark.parametrize(
    ("error", "fault"),
    [
        ("unknown tool 'get_ordr'; did you mean 'get_order'?", "unknown_tool"),
        ("charge_card was not run: the argument amount is missing.", "bad_arguments"),
        ("'charge_card' was not run: the next step is get_order.", "out_of_order"),
        ("no tool call was found. Reply with one.", "no_call"),
    ],
)
def test_an_agents_own_slip_is_not_taken_for_a_fault(hybrid, error, fault):
    assert hybrid.find(error).fault == fault


@pytest.mark.downloads
def test_exemplars_of_one_fault_are_told_apart(hybrid):
    assert hybrid.advise("Off limits for your role.").startswith("access is denied")
    assert hybrid.advise("The old gateway has been dismantled.").startswith("the tool is gone")


@pytest.mark.downloads
@settings(max_examples=20, deadline=None)
@given(st.text())
@example("\ud800")
@example("plum " * 10**6)
def test_any_text_gets_the_same_answer_from_a_workers_copy(text):
    retriever = Retriever(load_bank(), "hybrid")
    found = retriever.find(text)
    assert found in (*retriever.bank, None)
    assert pickle.loads(pickle.dumps(retriever)).find(text) == found


@pytest.mark.downloads
def test_a_users_exemplar_wins_a_tie_and_is_not_outvoted_by_the_paraphrases(tmp_path):
    (tmp_path / "mine.yaml").write_text(OWN, "utf-8")
    retriever = Retriever(load_bank(tmp_path / "mine.yaml"), "hybrid")
    assert retriever.advise("503 Service Temporarily Unavailable") == "Stop at once."
    assert retriever.advise("Error: another writer has the ledger locked (id 7)") == "Stop at once."
    assert retriever.find("Please space out your calls.").fault == "rate_limit"


@pytest.mark.downloads
def test_following_its_exemplars_beats_backing_off(tmp_path):
    (tmp_path / "policy.yaml").write_text("agent: exemplar\nretrieval: hybrid")
    arguments = {"tasks": "workflows", "split": "train", "episodes": 200}
    report = evaluate(tmp_path / "policy.yaml", **arguments)
    assert report.err < evaluate("backoff", **arguments).err / 2
