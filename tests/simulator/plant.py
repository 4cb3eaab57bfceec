"""Copies a source of the library with a bug in it, which the variable PLANTED_BUG switches on.

usage: plant.py SOURCE COPY
"""

import sys
from pathlib import Path

# For each file, a condition or a value in it, and the wrong one to put in its place.
BUGS = {
    "quiescence": ("started == finished_before", "started == finished"),
    "registry": ("object.count_.fetch_add(Object::one_pin) != 0", "object.count_.fetch_add(Object::one_pin) != 0 || my_pe_ != root_of(id)"),
    "collectives": ("(move->tag & Step::ones(Step::tag_bits)) != step.tag", "false"),
    "object_lock": ("holders_ != 0 && !shares", "holders_ > 1 && !shares"),
}

if __name__ == "__main__":
    source, copy = map(Path, sys.argv[1:])
    right, wrong = BUGS[source.stem]
    text = source.read_text()
    if text.count(right) != 1:
        sys.exit(f"{source} no longer has `{right}`; update {__file__}")
    is_on = f'std::getenv("PLANTED_BUG") == std::string_view("{source.stem}")'
    copy.write_text("#include <cstdlib>\n" + text.replace(right, f"({is_on} ? {wrong} : {right})"))
