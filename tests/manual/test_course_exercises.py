"""Every exercise takes its solution, and refuses its blank and the usual wrong answers."""

import itertools

import pytest

from deepkit.course.catalogue import lessons
from deepkit.course.exercises import EXERCISES
from deepkit.course.judging import judge
from tests.course.answers import function_of
from tests.course.wrong_answers import ALSO_RIGHT, WRONG


def test_each_exercise_is_set_once_and_has_a_wrong_answer():
    names = [name for lesson in lessons() for name in lesson.exercises]
    assert sorted(names) == sorted(EXERCISES) == sorted({name for name, *_ in WRONG})
    assert len(names) >= 30 and all(lesson.exercises for lesson in lessons())


@pytest.mark.parametrize("name", EXERCISES)
def test_the_solution_is_right_and_the_blank_is_not(name):
    assert judge(name, function_of(name)) == ("right", EXERCISES[name].praise)
    assert judge(name, function_of(name, blank=True)).outcome == "blank"


@pytest.mark.parametrize("case", WRONG, ids=lambda case: f"{case[0]}-{case[1]}")
def test_a_wrong_answer_gets_its_own_hint(case):
    name, words, *edits = case
    outcome, remark = judge(name, function_of(name, *edits))
    assert outcome == "wrong" and words in remark, remark


@pytest.mark.parametrize("case", ALSO_RIGHT, ids=lambda case: case[0])
def test_another_way_is_right_too(case):
    outcome, remark = judge(case[0], function_of(*case))
    assert outcome == "right", remark


@pytest.mark.parametrize("name", sorted(EXERCISES.keys() - {"make_small_convnet"}))
def test_a_stored_result_is_wrong(name):
    solution, results = function_of(name), []

    def remembered(*arguments):
        results.append(None if results else solution(*arguments))
        return results[0]

    assert judge(name, remembered).outcome == "wrong"


@pytest.mark.parametrize("name", EXERCISES)
def test_nonsense_gets_a_hint_and_no_crash(name):
    results = ["text", 0, float("nan"), [], {}, [[1], [2, 3]], (1, 2), (1, 2, 3), print]
    answers = [lambda *_, result=result: result for result in results]
    for answer in itertools.chain(answers, [lambda *given: given[0], lambda: 1 / 0]):
        outcome, remark = judge(name, answer)
        assert outcome == "wrong" and remark
