"""Projection intervals of three parameters, against Sherpa's conf on the same cores.

python benchmarks/intervals.py ../shared/data
"""

import sys

from peers import median_seconds, quasar_path, sherpa_quasar

import specodds
from specodds.frequentist.intervals.errors import errors


def main(folder):
    best = specodds.fit(specodds.load(quasar_path(folder), bkg="none").select(0.5, 7), "tbabs*powerlaw")
    session, absorber, continuum = sherpa_quasar(folder)
    # Sherpa's optimiser stops short of this minimum, and conf would spend time on finding it.
    absorber.nH, continuum.gamma, continuum.ampl = best.x

    def conf():
        session.conf()
        return session.get_conf_results()

    theirs, found = median_seconds(conf, repeats=3)
    ours, result = median_seconds(lambda: errors(best, method="projection"), repeats=25)
    default, _ = median_seconds(lambda: errors(best, seed=1), repeats=25)
    print("| Parameter | specodds | Sherpa |\n|---|---|---|")
    for (name, interval), *offsets in zip(
        result.parameters.items(), found.parmins, found.parmaxes, strict=True
    ):
        below, above = (offset or 0.0 for offset in offsets)
        print(
            f"| {name} | {interval.lower - interval.value:+.4g} {interval.upper - interval.value:+.4g} "
            f"| {below:+.4g} {above:+.4g} |"
        )
    print(f"\nSherpa conf {theirs:.3f} s; projection {1e3 * ours:.1f} ms; ratio {theirs / ours:.0f}")
    print(f"The default, which here is the Neyman construction in closed form: {1e3 * default:.1f} ms")


if __name__ == "__main__":
    main(sys.argv[1])
