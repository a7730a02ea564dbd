"""Whether each bracket in a text is closed in the right order."""

OPENING = {")": "(", "]": "[", "}": "{"}


def is_balanced(text):
    waiting = []
    for character in text:
        if character in OPENING.values():
            waiting.append(character)
        elif character in OPENING and (not waiting or waiting.pop() != OPENING[character]):
            return False
    return not waiting
