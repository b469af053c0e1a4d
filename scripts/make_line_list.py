"""Make the list of named lines and edges, from the packaged AtomDB table and from XrayDB.

pip install xraydb; python scripts/make_line_list.py
"""

import csv
from pathlib import Path

import numpy as np
import xraydb

from specodds.models.plasma.atomdb_files import HC
from specodds.models.plasma.database import strong_lines
from specodds.models.plasma.elements import SYMBOLS

TARGET = Path(__file__).resolve().parents[1] / "src" / "specodds" / "models" / "named" / "line_list.csv"
COLUMNS = "line", "name", "multiplet", "kind", "energy", "strength", "kT", "resonance"
SOFTEST, L_BAND = 0.2, (0.6, 2.2)  # keV
LEAST_SHARE, NEARBY = 0.02, 0.06  # a line without a name must reach this share of the strongest that near

# By AtomDB's upper level, for transitions to the ground state.
LYMAN = {4: "Lyα1", 3: "Lyα2", 7: "Lyβ1", 6: "Lyβ2", 12: "Lyγ1", 11: "Lyγ2", 19: "Lyδ1", 18: "Lyδ2"}
HELIUM_ALPHA = {7: "w", 6: "x", 5: "y", 2: "z"}
HELIUM = {13: "Heβ", 23: "Heγ", 37: "Heδ"}
LIGHT_LETTERS, LAST_LIGHT = {"w": "r", "x": "i", "y": "i", "z": "f"}, 16
NEON_LIKE_IRON = {27: "3C", 23: "3D", 17: "3E", 5: "3F", 3: "3G", 2: "M2", 33: "3A", 71: "4C", 59: "4D"}
FIRST_SATELLITE = 10_000  # AtomDB numbers the levels of dielectronic recombination from here

SHELLS = {
    "Kα": ("Ka1", "Ka2"),
    "Kβ": ("Kb1", "Kb3"),
    "Lα": ("La1", "La2"),
    "Lβ": ("Lb1", "Lb2,15"),
    "Mα": ("Ma",),
}
COSMIC = dict.fromkeys(["O", "Ne", "Mg", "Al", "Si", "S", "Ar"], "Kα") | dict.fromkeys(
    ["Ca", "Cr", "Mn", "Fe", "Ni"], "Kα Kβ"
)
INSTRUMENTAL = {"Cu": "Kα Kβ", "Zn": "Kα", "Au": "Lα Lβ Mα", "I": "Kα Kβ", "Cs": "Kα Kβ"}
EDGES = {
    "C": "K", "N": "K", "O": "K", "F": "K", "Al": "K", "Si": "K", "I": "K", "W": "K L3",
    "Ir": "L3 M3 M4 M5", "Pt": "K L2 L3", "Au": "L1 L2 L3 M3 M4 M5", "Hg": "L1 L2 L3",
}  # fmt: skip


def roman(number: int) -> str:
    return "X" * (number // 10) + ("", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX")[number % 10]


def usual_names(z: int, ion: int, upper: int) -> tuple[str, str, str, bool] | None:
    """Of a transition to the ground state: its own, common and multiplet's names, and whether it absorbs."""
    if ion == z and upper in LYMAN:
        return LYMAN[upper], LYMAN[upper][:-1], LYMAN[upper][:-1], True
    if ion == z - 1 and upper in HELIUM_ALPHA:
        letter = HELIUM_ALPHA[upper]
        return letter, LIGHT_LETTERS[letter] if z <= LAST_LIGHT else letter, "Heα", letter == "w"
    if ion == z - 1 and upper in HELIUM:
        return HELIUM[upper], HELIUM[upper], HELIUM[upper], True
    if (z, ion) == (26, 17) and upper in NEON_LIKE_IRON:
        return NEON_LIKE_IRON[upper], NEON_LIKE_IRON[upper], "", upper != 2
    return None


def plasma_rows() -> list[tuple]:
    lines, rows = strong_lines(), {}
    for z, ion, upper, lower, energy, emissivity, kT in np.sort(lines, order="emissivity")[::-1].tolist():
        symbol, species = SYMBOLS[z - 1], f"{SYMBOLS[z - 1]} {roman(ion)}"
        usual = usual_names(z, ion, upper) if lower == 1 else None
        strongest = lines["emissivity"][np.abs(lines["energy"] / energy - 1) < NEARBY].max()
        if energy < SOFTEST or emissivity < LEAST_SHARE * strongest / (10 if usual else 1):
            continue
        by_wavelength = f"{HC / energy:.{4 if energy > 5 else 3}f} Å"
        own, name, group, absorbs = usual or (by_wavelength, by_wavelength, "", lower == 1)
        is_l_shell = symbol in ("Fe", "Ni") and 2 <= z - ion <= 9 and L_BAND[0] < energy < L_BAND[1]
        multiplet = f"{species} {group}" if group else f"{symbol} L" if is_l_shell else species
        for parent in (row for row in rows.values() if row[0].startswith(f"{symbol} ") and not usual):
            is_principal = parent[0].endswith((" w", "Lyα1", "Heβ"))
            if is_principal and 0.975 < energy / parent[4] < 1.002 and parent[5] > emissivity:
                multiplet = parent[2]  # a satellite, which blends with its parent
        absorbs = absorbs and upper < FIRST_SATELLITE
        row = f"{species} {own}", f"{species} {name}", multiplet, "plasma", energy, emissivity, kT, absorbs
        rows.setdefault(row[0], row)
    return list(rows.values())


def fluorescence_rows() -> list[tuple]:
    """A strength is the photons for each vacancy in the line's shell."""
    rows = []
    for symbol, shells in (COSMIC | INSTRUMENTAL).items():
        known, kind = xraydb.xray_lines(symbol), "instrumental" if symbol in INSTRUMENTAL else "fluorescence"
        for shell in shells.split():
            for key in (key for key in SHELLS[shell] if key in known):
                line, name = known[key], f"{symbol} {shell}"
                strength = line.intensity * xraydb.xray_edge(symbol, line.initial_level[:2]).fyield
                rows.append((name + key[2:3], name, name, kind, line.energy / 1e3, strength, 0, False))
    return rows


def edge_rows() -> list[tuple]:
    edges = [(symbol, shell) for symbol, shells in EDGES.items() for shell in shells.split()]
    return [
        (*[f"{symbol} {shell} edge"] * 3, "edge", xraydb.xray_edge(symbol, shell).energy / 1e3, 0, 0, False)
        for symbol, shell in edges
    ]


with TARGET.open("w", encoding="utf-8", newline="") as file:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(COLUMNS)
    for *words, energy, strength, kT, absorbs in sorted(
        plasma_rows() + fluorescence_rows() + edge_rows(), key=lambda row: row[4]
    ):
        writer.writerow([*words, f"{energy:.6g}", f"{strength:.3g}", f"{kT:.3g}", int(absorbs)])
