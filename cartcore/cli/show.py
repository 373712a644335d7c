"""cartcore show: a saved model as a tree, as rules, as SQL or as a picture."""

from argparse import Namespace

import cartcore
from cartcore.cli.outputs import Picture, check_outputs


def run(flags: Namespace) -> None:
    check_outputs([flags.plot], [flags.model])
    model = cartcore.load(flags.model)
    depth = {} if flags.max_depth is None else {"max_depth": flags.max_depth}
    if flags.format == "sql":
        text = cartcore.export_sql(model, flags.dialect)
    elif flags.format == "rules":
        text = "\n".join(map(str, cartcore.rules(model)))
    else:
        text = cartcore.export_text(model, **depth)
    if flags.plot:
        picture = Picture(flags.plot)
        picture.draw(model, **depth)
        picture.write()
    print(text)
