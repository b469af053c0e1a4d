"""Does a saved result of each kind show the same text, JSON, table, LaTeX and pixels in a new process?

python validation/saving.py [SPECTRUM ...]
"""

import io
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.image import imread

import specodds as so
from specodds.examples import DEMO

POWERLAW = "powerlaw(PhoIndex=uniform(0, 3), norm=loguniform(1e-7, 1))"
ABSORBED = f"tbabs(nH=uniform(0, 1))*{POWERLAW}"
MOST_DIFFERENT = 5e-3  # of the pixels: a layout may round a mark to the next one


def results(files: list[str]) -> Iterator[tuple[str, Any]]:
    data = [so.load(file).select(0.5, 7) for file in files]
    run: dict[str, Any] = {"seed": 1, "workers": 1}
    fit = so.fit(data, "tbabs*powerlaw", **run)
    yield "fit", fit
    yield "errors", fit.errors(workers=1)
    yield "profile", fit.region("PhoIndex", workers=1)
    yield "contours", fit.region("norm", "PhoIndex", workers=1)
    yield "lines", so.find_lines(data, ABSORBED, sims=100, **run)
    yield "compare", so.compare(data, POWERLAW, ABSORBED, sims=50, **run)
    yield "power", so.power(data, POWERLAW, "tbabs(nH=0.1)*powerlaw", sims=50, **run)
    yield "posterior", so.posterior(data, ABSORBED, effective_samples=1000, **run)
    yield "evidence", so.evidence(data, ABSORBED, **run)
    yield "ranking", so.rank(data, [POWERLAW, ABSORBED], **run)
    yield "batch", so.batch(so.fit, files, model="powerlaw", range=(0.5, 7), **run)


def shown(result: Any) -> tuple[list[str], dict[str, bytes]]:
    result.to_table().write(table := io.StringIO(), format="ascii.ecsv")
    pictures = {}
    for name in result.figures:
        result.plot(figure=name).savefig(buffer := io.BytesIO(), format="png", dpi=200)
        pictures[name] = buffer.getvalue()
    return [str(result), result.to_json(), table.getvalue(), result.to_latex()], pictures


def reopened(path: Path) -> tuple[list[str], dict[str, bytes]]:
    return shown(so.open(path))


def differing(*pictures: bytes) -> float:
    first, second = (imread(io.BytesIO(picture)) for picture in pictures)
    return float(np.mean(np.abs(first - second).max(axis=2) > 0.125))


def main() -> None:
    failures = 0
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as reader:
        for name, result in results(sys.argv[1:] or [str(DEMO)]):
            path = result.save(Path(folder) / name, figures=result.figures)
            (texts, pictures), (saved_texts, saved) = shown(result), reader.submit(reopened, path).result()
            worst, figure = max((differing(picture, saved[key]), key) for key, picture in pictures.items())
            failures += texts != saved_texts or worst > MOST_DIFFERENT
            print(
                f"{name:10} {path.stat().st_size / 1000:5.0f} kB  same texts: {texts == saved_texts}  "
                f"{len(pictures)} figures, at most {worst:.3%} of pixels differ ({figure})"
            )
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
