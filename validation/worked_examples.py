"""Run the manual's worked examples as they are printed, check what they quote, and redraw their figures.

python validation/worked_examples.py DATA OUTPUT [PAGE ...]

DATA is the folder of real spectra. OUTPUT, a new folder, gets each example's files and printed text. The
figures that a page shows are replaced in docs/. A PAGE is one of those in `FOLDERS`; by default all are run.
"""

import contextlib
import io
import re
import shlex
import sys
from pathlib import Path

from PIL import Image

from specodds.cli import run
from specodds.examples import DEMO

DOCS = Path(__file__).resolve().parents[1] / "docs"
FOLDERS = {
    "example-cluster": "asca-a2029",
    "example-outflow": "chandra-3c186",
    "example-cyclotron": "nustar-velax1",
    "tutorial": DEMO.parent,
    "README": "chandra-3c186",
}
SEARCHES = {"tutorial": "demo.png", "README": "3c186.png"}
"""Of these pages only the first search is run, and its lines.png gets this name."""
WIDTH, COLOURS = 825, 128


def commands(text):
    lines = re.findall(r"^ *specodds ([a-z]+ .* --.*)$", text.replace("\\\n", " "), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def printed_by(words):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        if status := run(words):
            sys.exit(f"specodds {shlex.join(words)} ended with status {status}")
    return printed.getvalue()


def shrink(figure, target):
    image = Image.open(figure).convert("RGB")
    image.thumbnail((WIDTH, 10 * WIDTH), Image.Resampling.LANCZOS)
    image.quantize(COLOURS, Image.Quantize.MAXCOVERAGE, kmeans=3).save(target, optimize=True)


def missing_quotes(name):
    """Runs a page in the present folder."""
    text = (DOCS / f"{'../' * (name == 'README')}{name}.md").read_text("utf-8")
    steps = commands(text)
    quotes = [quote.replace("\n>", "") for quote in re.findall(r"^> (.*(?:\n> .*)*)", text, re.MULTILINE)]
    quotes += re.findall(r"```(?:text|latex)\n(.*?)```", text, re.DOTALL)
    figures = {figure: figure for figure in re.findall(r'src="([\w-]+\.png)"', text)}
    if name in SEARCHES:
        search = next(words for words in steps if words[0] == "lines")
        steps = [[word.replace("src.pi", "9774.pi") for word in search]]
        quotes = [quote for quote in quotes if quote.startswith("The best candidate")]
        figures = {"lines.png": SEARCHES[name]}
    printed = "\n".join(map(printed_by, steps))
    Path("printed.txt").write_text(printed, "utf-8")
    for figure, target in figures.items():
        shrink(figure, DOCS / target)
    parts = (" ".join(part.split()) for quote in quotes for part in quote.split("…"))
    return [part for part in parts if part not in " ".join(printed.split())]


def main(data, output, *names):
    data, outdated = Path(data).resolve(), False
    for name in names or FOLDERS:
        folder = Path(output) / name
        folder.mkdir(parents=True)
        for file in (data / FOLDERS[name]).iterdir():
            (folder / file.name).symlink_to(file)
        with contextlib.chdir(folder):
            missing = missing_quotes(name)
        print(f"{name}: {len(missing)} outdated quotes", *missing, sep="\n  ", flush=True)
        outdated |= bool(missing)
    return outdated


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
