"""Which messages answer which."""

from array import array

from ctxsvc.history.conversation.entry import MODEL, Entry, Role

LONG_REPLY = 128  # tokens; a longer one must earn its own place

_QUESTION_MARKS = "?", "？", "؟"
_MUCH_LONGER = 2  # a reply this many times its request's size is what the request was for


class Exchanges:
    """Each array has an index for each message, or -1."""

    def __init__(self) -> None:
        self.partners = array("q")  # a user's message and the reply to it name each other
        self.answers = array("q")  # the partner of a user's message that says little without it
        self.questions = array("i")  # the question, of either side, that a message answers
        self.has_questions = False
        self.long_replies = array("q")  # not by message: the indexes of those that can be excerpted
        self._request: tuple[int, int, bool] | None = None  # unanswered: index, tokens, asks
        self._asker: Role | None = None  # of the last message, if it asks something

    def add(self, entry: Entry) -> None:
        index, follows_question = len(self.partners), self._asker not in (None, entry.role)
        self.partners.append(-1)
        self.answers.append(-1)
        self.questions.append(index - 1 if follows_question else -1)
        self.has_questions |= follows_question
        is_reply = entry.role is MODEL and bool(entry.text) and not entry.calls
        asks = (is_reply or entry.is_from_user) and any(m in entry.text for m in _QUESTION_MARKS)
        self._asker = entry.role if asks else None
        if is_reply and entry.parts and entry.tokens > LONG_REPLY:
            self.long_replies.append(index)
        if entry.is_from_user:
            self._request = index, entry.tokens, asks
        elif is_reply and self._request is not None:
            (request, tokens, was_question), self._request = self._request, None
            self.partners[index], self.partners[request] = request, index
            if was_question:
                self.questions[index] = request
            if was_question or entry.tokens >= _MUCH_LONGER * tokens:
                self.answers[request] = index

    def end_conversation(self) -> None:
        self._request = self._asker = None
