"""The sea pipeline: AIS to tracks, apparent fishing and events."""

from collections.abc import Sequence

from wakeline.core.decoder import Decoder, Sample
from wakeline.core.pipeline import Context, Pipeline
from wakeline.core.stage import Stage
from wakeline.geo.shore import load_shore
from wakeline.geo.zones import Zones
from wakeline.sea import events, fishing, tracks
from wakeline.sea.activity import ActivityStage
from wakeline.sea.activity_topic import ACTIVITY
from wakeline.sea.formats.layouts import ESSENTIAL
from wakeline.sea.formats.nmea import NmeaDecoder, is_nmea
from wakeline.sea.formats.table import TableDecoder
from wakeline.sea.summary import summarise
from wakeline.sea.topics import MESSAGES
from wakeline.tables import reader
from wakeline.tables.header import SEPARATORS, csv_header

_SENTENCE = b"\\c:1700000000*5F\\!AIVDM,1,1,,A,13m8;6gP1T0F=R0ROP01hgv00000,0*02\n"

_LATEST = "(coalesce(time, '-infinity'), shard, sequence)"
_PARTICULARS = ("name", "call_sign", "imo", "ship_type", "length_m", "destination")
_VESSELS = f"""
    SELECT last.id AS id, vessel, {", ".join(_PARTICULARS)}, last.* EXCLUDE (id)
    FROM (
        SELECT vessel, arg_max(
            struct_pack(id, time, lat, lon, sog_kn, cog_deg, nav_status), {_LATEST}
        ) AS last
        FROM sea.positions GROUP BY vessel
    ) FULL JOIN (
        SELECT vessel, {", ".join(f"arg_max({name}, {_LATEST}) AS {name}" for name in _PARTICULARS)}
        FROM sea.messages
        WHERE vessel IS NOT NULL AND ({" OR ".join(f"{name} IS NOT NULL" for name in _PARTICULARS)})
        GROUP BY vessel
    ) USING (vessel)"""


def _build(context: Context) -> Sequence[Stage]:
    zones = Zones.from_geojson(context.reference.get("zones", ()))
    for note in zones.notes:
        context.say(note)
    return [
        tracks.TrackStage(context.settings),
        ActivityStage(context.settings, load_shore(context.say)),
        events.EventStage(context.settings, zones, context.versions.get(events.EventStage.name)),
    ]


def _recognise(sample: Sample) -> Decoder:
    if sample.input_format == "nmea":
        return NmeaDecoder(sample)
    if not sample.input_format and is_nmea(sample):
        # Some tables keep the sentence beside its decoded columns.
        first_line = next(sample.read()).text[0].as_py().decode(errors="replace")
        if csv_header(first_line, 1, ESSENTIAL, SEPARATORS).lacks(ESSENTIAL):
            return NmeaDecoder(sample)
    return TableDecoder(sample)


PIPELINE = Pipeline(
    name="sea",
    rows=MESSAGES,
    stage_types=(tracks.TrackStage, ActivityStage, events.EventStage),
    build=_build,
    recognise=_recognise,
    input_formats=("nmea", "csv", "jsonl"),
    example=lambda: ({}, [_SENTENCE]),
    output=events.EVENTS.name,
    summarise=summarise,
    settings=(*tracks.SETTINGS, *fishing.SETTINGS, *events.SETTINGS, *reader.SETTINGS),
    roles=("zones",),
    views={"sea.vessels": _VESSELS},
    explain={ACTIVITY.name: fishing.explain, events.EVENTS.name: events.explain},
)
