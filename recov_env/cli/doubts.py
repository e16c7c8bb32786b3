"""`recov doubts`."""

from typing import Annotated

from typer import Option

from recov_env.cli import options


def doubts(
    journal: Annotated[
        str | None,
        Option(
            metavar="FILE_OR_URL",
            help="An SQLite file or a PostgreSQL URL.",
            show_default="RECOV_JOURNAL, or the guard's own",
        ),
    ] = None,
    landed: Annotated[
        list[str] | None,
        Option(metavar="ID", help="This write took effect. Its resends are refused for a day."),
    ] = None,
    not_landed: Annotated[
        list[str] | None,
        Option(metavar="ID", help="This write never will, or may be made again. It is forgotten."),
    ] = None,
    json: options.JsonFlag = False,
) -> None:
    """List the writes that a guard has left in doubt, and settle them."""
    from recov_env._util.errors import printable
    from recov_env.cli import display
    from recov_env.guard.doubts import existing_journal, listed, settle

    opened = existing_journal(journal)
    if opened and (landed or not_landed):
        settle(opened, landed or (), not_landed or ())
    elif landed or not_landed:
        raise ValueError("there is no journal yet, and so no doubt to settle")
    rows = listed(opened) if opened else []
    if json:
        display.print_json(rows)
    elif not rows:
        print("No write is in doubt.")
    else:
        table = display.plain_table("tool", "id", "state", "began (UTC)")
        for row in rows:
            table.add_row(printable(row["tool"]), row["id"], row["state"], row["began"])
        display.open_console().print(table)
