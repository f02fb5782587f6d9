"""Put labels and results on the same frames, in the same coordinates, under the same class
names."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from occ_perception.datasets.keys import find_frames
from occ_perception.datasets.labels import Labels
from occ_perception.datasets.table import Table, known
from occ_perception.results.reading import Results
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError


def suited_to(results: Results, labels: Labels) -> Labels:
    """An export's labels serve results on the export itself, and results on the recording that it
    came from."""
    if labels.export is None or not results.frames:
        return labels
    if results.source is not None and labels.export.folder.resolve().name in results.source.parts:
        return labels
    on_source = labels.export.on_source_frames()
    own_matches = _matches(results, labels)
    source_matches = _matches(results, on_source)
    # Names can fit both. Then a detector's result files, which have no stamps, are of the export.
    is_run = results.frames[0].stamp_ns is not None and len(on_source.objects) > 0
    if source_matches > own_matches or (source_matches == own_matches and is_run):
        return on_source
    return labels


def _matches(results: Results, labels: Labels) -> int:
    try:
        return int((find_frames(results.frames, labels.frames) >= 0).sum())
    except InputError:
        return 0


def shared_frames(
    labels: Labels, results: Sequence[Results]
) -> tuple[Array, list[Array], list[str]]:
    """The labelled frames that all results cover, each result's frames among the labels', and what
    was left out."""
    shared = np.ones(len(labels.frames), bool)
    places = []
    notes = []
    for each in results:
        place = find_frames(each.frames, labels.frames)
        covered = np.zeros(len(labels.frames), bool)
        covered[place[place >= 0]] = True
        if not each.lists_empty_frames and (covered.any() or not each.frames):
            sequences = {labels.frames[i].sequence for i in np.flatnonzero(covered).tolist()}
            covered = np.array(
                [key.sequence in sequences or not sequences for key in labels.frames]
            )
        if not covered.any():
            raise InputError(
                f"no frame of {each.name} is among the truth's, "
                f"which start with {labels.frames[0]}; "
                "give the data that these results came from"
            )
        if 2 * (matched := int((place >= 0).sum())) < min(len(place), len(labels.frames)):
            raise InputError(
                f"only {matched} of the {len(place)} frames of {each.name} are among the truth's "
                f"{len(labels.frames)}; "
                "give the data that these results came from"
            )
        if unlabelled := int((place < 0).sum()):
            notes.append(
                f"{unlabelled} of the {len(place)} frames of {each.name} have no labels "
                "and are left out."
            )
        shared &= covered
        places.append(place)
    if not shared.any():
        raise InputError(
            "the results have no labelled frame in common; compare runs of the same data"
        )
    if not shared.all():
        notes.append(
            f"The results cover {shared.sum()} of the {len(shared)} labelled frames. "
            "The others are left out."
        )
    return shared, places, notes


def placed(results: Results, place: Array, shared: Array, labels: Labels) -> Table:
    """The results of the shared frames, numbered and measured as the labels are."""
    kept = (place >= 0) & shared[place]
    moves = np.tile(np.eye(4), (len(place), 1, 1))
    table = results.objects[kept[results.objects.frame]]
    for i in np.unique(table.frame[known(table.box)]).tolist():
        moves[i] = labels.placing(int(place[i]), results.frames[i])
    return replace(table.moved(moves), frame=place[table.frame])


def merged(table: Table, classes: Mapping[str, str]) -> Table:
    """With classes renamed.

    A finer kind that is named, such as `van`, becomes a full member of its new class.
    """
    if not classes:
        return table
    pairs = zip(table.kind.tolist(), table.label.tolist(), strict=True)
    labels = np.array(
        [classes.get(kind) or classes.get(label, label) for kind, label in pairs], str
    )
    return replace(
        table, label=labels, kind=np.where(np.isin(table.kind, list(classes)), "", table.kind)
    )


def identities(table: Table, sequences: Sequence[str | None]) -> Array:
    """A number from 0 for each distinct object. One with no track is in one frame alone."""
    numbers: dict[object, int] = {}
    rows = enumerate(zip(table.frame.tolist(), table.track.tolist(), strict=True))
    return np.array(
        [numbers.setdefault((sequences[f], t) if t else row, len(numbers)) for row, (f, t) in rows],
        int,
    )
