"""What each exercise's answer must do, and what the usual wrong answers compute instead."""

from deepkit.course.exercises import basics, built_basics, built_layers, images, sequences
from deepkit.course.exercises.answers import Exercise

EXERCISES = {
    name: each
    for module in (basics, images, sequences, built_basics, built_layers)
    for name, each in vars(module).items()
    if isinstance(each, Exercise)
}
