"""A spectrum's response, from its header, the options or a set of files; checked against its detector."""

from specodds.data.detectors import check_same_detector, detector_of
from specodds.data.file_names import is_none, linked_file, split_list
from specodds.data.missions import check_same_mission
from specodds.data.ogip_response import read_response
from specodds.data.ogip_spectrum import PhaRecord
from specodds.data.orders import summed_response
from specodds.data.response import Response
from specodds.data.response_matching import Names, matched_responses
from specodds.exceptions import InputError
from specodds.files import StrPath

_SORT_ORDERS = ("ACIS", "RGS1", "RGS2")  # CCDs, which tell orders apart by their energy


def linked(record: PhaRecord, given: StrPath | None, keyword: str, option: str) -> StrPath | None:
    named = record.named_file(keyword) if given is None else None
    return linked_file(given, named, record.file.path, keyword, option)


def spectrum_response(
    record: PhaRecord, rmf: Names | None, arf: Names | None, responses: Names | None
) -> Response | None:
    own = detector_of(record.table, record.row)
    if responses is not None:
        if rmf is not None or arf is not None:
            raise InputError("--responses finds the RMF and ARF. Leave it out, or else --rmf and --arf.")
        rmf, arf = ([name] for name in matched_responses(record.name, own, responses))
    parts = [_read(record, *pair) for pair in _pairs(rmf, arf)]
    found = [part for part in parts if part is not None]
    if not found:
        return None
    # The channels have the energies of the spectrum's own order, or else of the lowest.
    found.sort(key=lambda part: (_order(part) != own.order, _order(part) or 0))
    overlaps = record.table.header.label("INSTRUME") not in _SORT_ORDERS
    for part in found:
        expected = own._replace(order=None) if overlaps and part is not found[0] else own
        for file, detector in zip(part.files, part.detectors, strict=True):
            check_same_detector(record.name, expected, file.path, detector)
    return summed_response(found) if found[1:] else found[0]


def _pairs(rmf: Names | None, arf: Names | None) -> list[tuple[StrPath | None, StrPath | None]]:
    rmfs = [None] if rmf is None else split_list(rmf)
    arfs = ["none"] * len(rmfs) if is_none(arf) else [None] if arf is None else split_list(arf)
    if len(rmfs) != len(arfs) or not rmfs:
        raise InputError(
            f"There are {len(rmfs)} RMFs and {len(arfs)} ARFs to sum. Give an ARF for each RMF, in the same "
            "order, or --arf none."
        )
    return list(zip(rmfs, arfs, strict=True))


def _read(record: PhaRecord, rmf: StrPath | None, arf: StrPath | None) -> Response | None:
    rmf = linked(record, rmf, "RESPFILE", "--rmf")
    if rmf is None or is_none(rmf):
        return None
    response = read_response(rmf, linked(record, arf, "ANCRFILE", "--arf"), interval=record.intervals())
    check_same_mission(record.name, record.telescope, str(rmf), response.telescope)
    return response


def _order(part: Response) -> int | None:
    return next((detector.order for detector in part.detectors if detector.order is not None), None)
