"""BFCL's tasks on which a sound agent may end in another state than the reference calls do.

They are model-labelled, from each task's prompt and reference calls.
"""

_NUMBERS = {
    "its prompt leaves open a name, a place or a value": (
        10,
        28,
        32,
        35,
        110,
        152,
        154,
        178,
        183,
        187,
    ),
    "its prompt leaves open whether to make a write": (
        51,
        52,
        64,
        66,
        78,
        87,
        92,
        93,
        99,
        170,
        185,
    ),
    "its reference calls are at odds with its prompt": (171, 180, 188, 196),
}

UNFAIR = {f"multi_turn_base_{n}": reason for reason, numbers in _NUMBERS.items() for n in numbers}
