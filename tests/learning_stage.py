"""Let a test act while members are trained, and in no other stage."""

from unittest import mock

from sigsift.tasks import progress
from sigsift.workflow import stages


def while_learning(context):
    """Enter `context()` for the length of the learn stage."""
    learn = stages.learn

    def wrapped(*arguments):
        with context():
            learn(*arguments)

    return mock.patch.object(stages, "learn", wrapped)


def listening_to_training(listener):
    return while_learning(lambda: progress.listening(listener))
