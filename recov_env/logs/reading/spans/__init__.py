"""Timed records that a trace id ties into runs. Each format's module has the same three functions.

`recognises(record)` is strict, since a plain log may have some of the same fields. `span(record)`
reads what `recov fit` needs, and `given(record)` what only `recov import` does.
"""
