"""Decides which of the values printed under a wanted metric's name are its points.

Accuracy on the test set: 54 %      a result
Train accuracy: 99 %                a result too, but left out once there is a `Test accuracy`
Best accuracy: 56 %                 an aside, left out since there are results
Accuracy of plane: 57 %             a part: might this be the result? The trial would fail here,
Accuracy of car: 73 %               but a second part shows that they break the result down.
"""

import re
from dataclasses import dataclass

from tunery_server.collectors.readings.reading import HELD_OUT, TRAINING, MetricValue, ValueRole
from tunery_server.collectors.report import quoted

_HELD_OUT = re.compile(r"val|test|dev")
_RANKS = {None: 0, ValueRole.CHECK: 0, ValueRole.ASIDE: 1, ValueRole.PART: 2, ValueRole.RESULT: 3}


@dataclass(slots=True)
class ValueFilter:
    """What is known of one wanted metric in one run."""

    role: ValueRole | None = None
    """Of its points so far. A value of a higher role takes the place of them all."""
    topic: str = ""
    is_held_out: bool = False
    """Whether any came on a line that speaks of a validation or a test."""
    has_held_out_result: bool = False
    """Whether any had such a word right before its name."""
    other_topic: str = ""
    """Of the first part that was printed beside its results."""
    has_breakdown: bool = False
    unread_last: str = ""
    """The line of a value that may be its last, and could not be taken."""
    unread_step: float | None = None
    unread_earlier: str = ""
    """The first such line in the middle of its curve."""
    step: float | None = None
    value: float | None = None
    steps: int = 0
    is_replaced: bool = False
    """Whether it has had two values at one step."""

    @property
    def comes_once_a_step(self) -> bool:
        return self.steps > 1 and not self.is_replaced

    def accepts(self, name: str, value: MetricValue, line: str, step: float | None) -> bool:
        """Whether the value is a point."""
        role = value.role
        if role is ValueRole.RESULT:
            if value.topic == TRAINING and self.has_held_out_result:
                return False
            self.has_held_out_result |= value.topic == HELD_OUT
        else:
            # After `accuracy: 0.99` of the training, `Best validation accuracy: 0.9` is no recap of that.
            if self.role == ValueRole.RESULT and not self.is_held_out and value.topic.startswith("best val"):
                role = ValueRole.RESULT
            elif not self._accepts_lower_role(value, quoted(line, name)):
                return False
        if value.number is None:
            self.unread_last, self.unread_step = quoted(line, name), step
            return False
        if self.unread_last:
            is_superseded = self.role != role or self.other_topic or (step is not None and step == self.unread_step)
            if not is_superseded:
                self.unread_earlier = self.unread_earlier or self.unread_last
            self.unread_last = ""
        self.role, self.topic = role, value.topic
        self.is_held_out = self.is_held_out or bool(_HELD_OUT.search(line.lower()))
        if step != self.step:
            self.step, self.steps = step, self.steps + 1
        elif step is not None and value.number != self.value:
            self.is_replaced = True
        self.value = value.number
        return True

    def _accepts_lower_role(self, value: MetricValue, line: str) -> bool:
        if value.role == ValueRole.PART and self.role == ValueRole.RESULT and not self.has_breakdown:
            self.has_breakdown = self.other_topic not in ("", value.topic)
            self.other_topic, self.unread_step = value.topic, None
            self.unread_last = "" if self.has_breakdown else line
        if value.role == ValueRole.CHECK or _RANKS[value.role] < _RANKS[self.role]:
            return False
        if value.role == self.role and (value.topic != self.topic or self.other_topic):
            self.other_topic, self.unread_last = value.topic, line
            return False
        return True
