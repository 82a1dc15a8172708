from tests.helpers import run_switched


def test_keras_tuner_searches_and_resumes():
    run_switched("tuner")
