"""How likely it is that a recording which no test uses was made by a test that has been renamed."""

from typing import NamedTuple

from fagent.core.effects import ListTools, Think
from fagent.testing.recordings.counterparts import question_in, question_of
from fagent.testing.recordings.exchanges import Exchange
from fagent.testing.recordings.files import Recording
from fagent.testing.recordings.keys import Keys
from fagent.testing.recordings.masks import Masks
from fagent.testing.recordings.pasts import Marks
from fagent.testing.recordings.today import Step


class Likeness(NamedTuple):
    """Several recordings may begin alike, and a test's later requests are not known yet."""

    questions: tuple[float, int]  # the share of its questions that the test's text has; how many
    is_exact: bool  # it begins with the very same request, and not only the same question


def likeness(recording: Recording, first: Step, text: str, masks: Masks) -> Likeness | None:
    """None unless the recording has a lane that begins as the test has."""
    keys = Keys(masks, Marks())
    openings = [
        each
        for lane in recording.lanes
        for each in [each for each in lane if not isinstance(each.asked, ListTools)][:1]
    ]
    is_exact = any(keys.of(each.asked) == keys.of(first.now.asked) for each in openings)
    if not (is_exact or any(_has_same_question(each, first, masks) for each in openings)):
        return None
    new = (message for lane in recording.lanes for each in lane for message in each.new_messages)
    questions = {message.content for message in new if message.role == "user" and not message.note}
    found = sum(question in text or repr(question)[1:-1] in text for question in questions)
    return Likeness((found / max(len(questions), 1), found), is_exact)


def _has_same_question(recorded: Exchange, first: Step, masks: Masks) -> bool:
    old = recorded.asked
    new = first.now.asked
    if not (isinstance(old, Think) and isinstance(new, Think)):
        return False
    question = recorded.question or question_in(old.messages, masks)
    return question == question_of(first.job, new, masks)
