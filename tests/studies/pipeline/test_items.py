import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import shared

from recov_env.studies.pipeline.items import MOST_DIFFICULT, Item, load_items, word_problem
from recov_env.studies.pipeline.numbers import final_answer, is_right
from recov_env.studies.pipeline.stages import omission, quantity


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("The answer is -9,867,630.", -9867630),
        ("It lost money: −$1,234.50", -1234.5),
        ("12-5 = 7 apples", 7),
        ("between 3-4", 4),
        ("**Answer:** 42 km in 3 hours", 42),
        ("The answer is 12 + 5 = 17.", 17),
        ("So the area is 25 m^2", 25),
        ("\\boxed{1{,}000} after 3 steps", 1000),
        ("#### 72", 72),
        ("about 0.33", 1 / 3),
        ("3/4 of a cup", 0.75),
        ("2.0e-06", 2e-6),
        ("<think>The answer is 1.</think> 50%", 50),
        (".5kg", 0.5),
    ],
)
def test_right_answers(reply, answer):
    assert is_right(reply, answer)


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("", 0),
        ("none", 0),
        ("5", -5),
        ("0.3", 1 / 3),
        ("0.00", 2e-6),
        ("9867631", 9867630),
        ("17? No, 18", 17),
    ],
)
def test_wrong_answers(reply, answer):
    assert not is_right(reply, answer)


@given(
    st.integers(-(10**12), 10**12), st.sampled_from(["{}", "{:,}", "{:,.2f} dollars."]), st.text()
)
def test_any_number_is_read_back_whatever_comes_before(number, form, before):
    assert is_right(f"{before.replace('<', '')}\nAnswer: {form.format(number)}", number)
    assert final_answer(before) is None or any(char.isdigit() for char in before)


@given(st.integers(1, MOST_DIFFICULT), st.integers(0, 1000))
def test_a_generated_problem_has_the_answer_that_its_words_give(difficulty, key):
    text, answer = word_problem(difficulty, key)
    first, *changes, _ = text.splitlines()
    total = int(re.search(r"\d+", first)[0])
    for line in changes:
        number = int(re.search(r"\d+", line)[0])
        total = (
            total * number if "multiplies" in line else total + number * (-1) ** ("sells" in line)
        )
    assert (len(changes), total) == (difficulty, answer)


def test_a_fault_changes_one_quantity_everywhere_and_no_list_marker():
    message = "1. Take 1,200 pens.\n2. Add 2 to 1200, in 9 days."
    question = "1200 pens and 2 more"
    assert quantity(message, question) == "1. Take 1800 pens.\n2. Add 2 to 1800, in 9 days."
    assert omission("It has 2.5 kg", "") == "It has some kg"
    assert quantity("Step 1: think.", question) is None


def test_gsm_hard_loads_whole_and_each_answer_grades_as_right():
    usable, skipped = load_items(shared("data/gsm_hard"), 1)
    assert (len(usable), skipped) == (1319, ())
    assert all(is_right(f"The answer is {item.answer:,}.", item.answer) for item in usable)


@pytest.mark.parametrize(
    "content",
    [
        'question,answer\n"Café, 2?","1,200.5"\nWhy?,\n'.encode(),
        "question;answer\r\nCafé, 2?;1200,5 €\r\nWhy?\r\n".encode("cp1252"),
        "Quiz\r\n\r\nProblem;Target\r\nCafé, 2?;1200,5\r\nWhy?\r\n".encode("utf-16"),
        json.dumps([{"input": "Café, 2?", "target": 1200.5}, {"input": "Why?"}]).encode(
            "utf-8-sig"
        ),
    ],
)
def test_files_are_read_as_saved_and_a_missing_answer_is_counted(tmp_path, content):
    (tmp_path / "items").write_bytes(content)
    usable, (skipped,) = load_items(tmp_path / "items", 1)
    assert usable == (Item("Café, 2?", 1200.5),)
    assert "no numeric answer" in skipped


def test_answers_as_spreadsheets_write_them():
    cells = ["(3)", "3-", "1 234,5", "#DIV/0!", "so 2 + 2\n#### 4"]
    usable, skipped = load_items([{"question": "?", "answer": cell} for cell in cells], 1)
    assert ([item.answer for item in usable], len(skipped)) == ([-3, -3, 1234.5, 4], 1)


def saved(folder, cells, delimiter=";"):
    rows = "".join(f'Why?{delimiter}"{cell}"\n' for cell in cells)
    (folder / "items.csv").write_text(f"question{delimiter}answer\n{rows}", encoding="utf-8")
    usable, skipped = load_items(folder / "items.csv", 1)
    return [item.answer for item in usable], skipped


@pytest.mark.parametrize("delimiter", ";,\t")
@pytest.mark.parametrize(
    "answers",
    [
        {"3,375": 3.375, "4.500.000": 4_500_000, "1.200": 1200},
        {"3,375": 3375, "2.5": 2.5, "1.200": 1.2, "1,20,000": 120_000},
        {"7,5 kg": 7.5, "-1.250 €": -1250, "1,5E+03": 1500, "Die Hälfte von 5 ist 2,5": 2.5},
        {"From (1,2) to (3,4), the answer is 2.5": 2.5, "Of 1,2,3\n#### 1,200": 1200},
    ],
)
def test_the_other_answers_of_a_file_settle_its_decimal_mark(tmp_path, answers, delimiter):
    assert saved(tmp_path, answers, delimiter) == (list(answers.values()), ())


@given(st.lists(st.integers(-(10**10), 10**10)), st.booleans(), st.booleans())
def test_a_column_in_either_convention_is_read_back(thousandths, grouped, has_commas):
    cells = ["0.5", *(f"{n / 1000:{',' if grouped else ''}.3f}" for n in thousandths)]
    swapped = str.maketrans(".,", ",.") if has_commas else {}
    items = [{"question": "?", "answer": cell.translate(swapped)} for cell in cells]
    answers = [item.answer for item in load_items(items, 1).usable]
    assert answers == [0.5, *(n / 1000 for n in thousandths)]


@pytest.mark.parametrize("others", [["7"], ["2,5", "2.5"]])
def test_an_answer_that_stays_in_doubt_is_skipped_with_both_readings(tmp_path, others):
    answers, (skipped,) = saved(tmp_path, ["1.200", *others])
    assert len(answers) == len(others)
    assert "line 2: the answer '1.200' may be 1.2 or 1200" in skipped


def test_with_no_sign_of_decimal_commas_a_comma_is_thousands_and_says_so(tmp_path):
    with pytest.warns(UserWarning, match="line 3: the answer '1,200' may be 1200 or 1.2"):
        assert saved(tmp_path, ["1.125", "1,200"], ",") == ([1.125, 1200], ())


def test_a_folder_gives_no_hidden_copy_and_no_total(tmp_path):
    for name in ("ITEMS.CSV", ".ipynb_checkpoints/items-checkpoint.csv", "._ITEMS.CSV"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("question,answer\nWhy?,2\nTotal,2\n")
    usable, (skipped,) = load_items(tmp_path, 1)
    assert usable == (Item("Why?", 2),)
    assert "line 3: a spreadsheet's total" in skipped
