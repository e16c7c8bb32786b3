"""Saves a model for `scripts/serve` to convert.

Usage: python -m recov_env.policies.llm.export FOLDER MODEL [ADAPTER]
"""

import shutil
import sys
from pathlib import Path

from transformers.utils import CONFIG_NAME
from transformers.utils.hub import cached_file

from recov_env.policies.llm import pretrained, templates


def export(folder: Path, name: str, adapter: Path | None = None) -> None:
    """Saves the model with the adapter merged in, and a local model's date in its template."""
    # A small change to a 16-bit weight would be rounded away.
    tokenizer, model = pretrained.load_causal(name, "float32" if adapter else "auto", "cpu")
    tokenizer.chat_template = templates.with_fixed_date(tokenizer.get_chat_template(tools=[]))
    tokenizer.save_pretrained(folder)
    (pretrained.with_adapter(model, adapter) if adapter else model).save_pretrained(folder)
    # As published, since transformers renames fields that the converter goes by.
    shutil.copyfile(str(cached_file(name, CONFIG_NAME)), folder / CONFIG_NAME)


if __name__ == "__main__":
    try:
        export(Path(sys.argv[1]), sys.argv[2], *map(Path, sys.argv[3:]))
    except ValueError as error:
        sys.exit(str(error))
