"""The history features that a log gets when the spec lists none."""

import numpy as np

from widedeep.data.blocks import AsKeys
from widedeep.data.clock import Clock, day_name
from widedeep.data.rows import Rows
from widedeep.data.source import name_key
from widedeep.data.tables import SideTables
from widedeep.data.times import DAY, date_part
from widedeep.data.zones import to_local
from widedeep.errors import InputError
from widedeep.features.category import folding_of
from widedeep.features.encoder import Encoder, Events
from widedeep.fitting.columns import number_for
from widedeep.fitting.profile import Profile
from widedeep.fitting.proposal import Proposal
from widedeep.fitting.survey import Survey
from widedeep.spec import Category, Match, Recent, Spec, Tally

WINDOWS = (3, 7, 15, 30, 90)
MOST_ACTIONS, MOST_ACTION_VALUES = 12, 8
MOST_TASTES, MOST_TASTE_VALUES = 4, 2000


def add_history(proposal: Proposal, survey: Survey) -> None:
    spec, features = survey.spec, proposal.features
    user, item, is_timed = spec.log.user, spec.log.item, bool(spec.log.time)
    user, item = (name if isinstance(features.get(name or ""), Category) else None for name in (user, item))

    def add(name: str, feature: Tally | Recent | Match) -> str:
        return proposal.add(name, feature, survey.columns)

    for name, feature in list(features.items()):
        if isinstance(feature, Tally) and feature.of in ((user,), (item,)):
            del features[name]
        elif isinstance(feature, Tally):
            features[name] = feature.model_copy(update={"windows": ()})
    for party in filter(None, (user, item)):
        add(f"{party}_history", Tally(of=(party,), actions=actions_in(survey.feedback, proposal)))
        for table, columns in survey.events.items():
            if name_key(party) in set(map(name_key, columns)):
                others = {c: each for c, each in columns.items() if name_key(c) not in map(name_key, spec.log.roles)}
                add(f"{party}_{table}", Tally(of=(party,), events=table, actions=actions_in(others, Proposal())))
    if not (user and item):
        return

    if is_timed:  # out of fold, a pair's other rows would mostly be the same visit
        add(f"{user}_x_{item}_history", Tally(of=(user, item), windows=()))
    embedded = [user]
    if is_timed:
        embedded.append(add(f"latest_{item}", Recent(of=item, positives=True, count=50, pooling="sqrtn")))
        embedded.append(add(f"last_seen_{item}", Recent(of=item, count=5, pooling="sqrtn")))
    for table, columns in survey.events.items():
        if {name_key(user), name_key(item)} <= set(map(name_key, columns)):
            add(f"{user}_x_{item}_{table}", Tally(of=(user, item), events=table, windows=()))
            add(f"latest_{table}", Recent(of=item, events=table))
    for trait in _traits(proposal, survey, item):
        add(f"{user}_x_{trait}_history", Tally(of=(user, trait), windows=()))
        if is_timed:
            taste = add(f"{trait}_preference", Recent(of=trait, positives=True, count=50, deep=features[trait].deep))
            add(f"{trait}_match", Match(of=(taste, trait)))
    if spec.negatives.sampled:
        proposal.dots = [(name, item) for name in embedded if _pair_up(features, name, item)]


def _pair_up(features: dict, name: str, item: str) -> bool:
    first, second = features[name], features[item]
    return first.deep == second.deep == "embedding" and (
        isinstance(first, Recent) or first.dimension == second.dimension
    )


def _traits(proposal: Proposal, survey: Survey, item: str) -> list[str]:
    """The items' categories that a user may have a taste in: lists first, then those with the most values."""
    spec = survey.spec
    tables, of_item = SideTables(spec.tables), set(map(name_key, (item, *(spec.log.item_columns or ()))))
    ranked = {}
    for name, feature in proposal.features.items():
        if isinstance(feature, Category) and name in survey.columns and name != item and not feature.shares:
            keys = survey.columns[name].keys(feature.separator, folding_of(feature), feature.weighted)
            values = len(np.unique(keys.flat)) if keys else 0
            if tables.roots(name) <= of_item and 2 <= values <= MOST_TASTE_VALUES and feature.deep != "none":
                ranked[name] = bool(feature.separator), values
    return sorted(ranked, key=ranked.__getitem__, reverse=True)[:MOST_TASTES]


def actions_in(columns: dict[str, Profile], proposal: Proposal) -> tuple[str, ...]:
    """Numbers are summed as they are. A column of a few words, such as an event's type, gives a count of each."""
    actions: list[str] = []
    for name, profile in columns.items():
        words, before = profile.words(MOST_ACTION_VALUES), len(actions)
        if profile.sql_type == "number" and not (profile.has_id_name or profile.is_date or profile.is_epoch):
            actions.append(name)
        elif len(words) > 1:
            quoted = name.replace('"', '""')
            actions += [f'''lower("{quoted}") = '{word.replace("'", "''")}\'''' for word in words]
        if len(actions) > MOST_ACTIONS or len(actions) == before:
            del actions[before:]
            proposal.left_out[name] = "feedback that isn't tallied"
    return tuple(actions)


def history_warnings(encoder: Encoder, log: Rows, events: Events) -> list[str]:
    """Signs that history will be empty. Times that would leak the future are refused."""
    spec, clock, warnings = encoder.spec, encoder.clock, []
    if not clock:
        return []
    clock.check_span(times := log.column(clock.times))
    if encoder.remembering(None) and not np.ptp(clock.periods(times)):
        warnings.append(
            f"The whole log is in one {spec.log.period}, on {day_name(clock.days(times[:1])[0])}, so no row sees any "
            "history. Check the times, or choose a finer log.period."
        )
    for name in spec.events:
        if not (rows := events.get(name)):
            warnings.append(f"No feature reads the events {name!r}. Check that `rename` gives them the log's keys.")
            continue
        theirs = rows.column(clock.times)
        if spec.log.period != "day" and len(theirs) >= 20 and (clock.midnights(clock.days(theirs)) == theirs).all():
            raise InputError(
                f"The events {name!r} have dates but no times, so with log.period = {spec.log.period!r} a row would "
                'see what happened later that day. Give them times, or use the period "day".'
            )
        for key in filter(None, (spec.log.user, spec.log.item)):
            if AsKeys(key) in rows.blocks[0] and not np.isin(rows.sample.keys(key), log.sample.keys(key)).any():
                warnings.append(f"No {key!r} of the events {name!r} is in the log. Check that they are written alike.")
    return warnings


def windows_for(spec: Spec, log: Rows, rows: Rows) -> tuple[int, ...]:
    """Those that some training row's history is longer than. Any other would repeat the count over all time."""
    clock = Clock(spec.log)
    first, last = clock.days(np.array([log.column(clock.times).min(), rows.column(clock.times).max()]))
    return tuple(days for days in WINDOWS if days < last - first)


def add_cycles(proposal: Proposal, spec: Spec, rows: Rows) -> None:
    """The hour and the weekday of a row. Its date itself would only ever be later than any in training."""
    clock = Clock(spec.log)
    times = to_local(rows.sample.column(clock.times), spec.log.time_zone)
    for part, days in ("hour", 1), ("weekday", 13):
        values = date_part(times, part)
        if np.ptp(times) >= days * DAY and np.ptp(values):
            feature = number_for(values, proposal.pieces, {}, part, column=spec.log.time, date_part=part)
            proposal.add(part, feature, spec.feature_columns())
