"""`by`: one model of any kind for each value of a column."""

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, Self

import msgspec
import numpy as np
import pyarrow as pa

from gramline.core.arrays import Array, Arrays, Int64Array
from gramline.core.batches import Spool
from gramline.core.errors import InputError, unknown
from gramline.core.mapping import LEAST_MAPPED_BYTES
from gramline.core.memory import TooLarge
from gramline.core.pictures import AnyPicture
from gramline.core.spill import Spill
from gramline.models.contract import Model, Params, State, Trainer, Uses, Worse
from gramline.models.dataset import Dataset, no_usable_rows
from gramline.models.roles import Columns, Role, rows_by_value

GROUP = Role("by", "label", keeps_column=True)
MOST_GROUPS = 2000
_PICTURED_GROUPS = 4
_KEPT_SHARE = 0.25  # Of the spare memory, for finished members. The others wait in scratch files.
_MEMBER_BYTES = 40 << 10  # Its Python objects.
_ROUTER = "router"
_MEMBER = "member:"


class GroupedParams(Params, frozen=True, kw_only=True):
    hidden: dict[str, Any] = msgspec.field(default_factory=dict)  # The members' `lossy()`.

    def lossy(self) -> dict[str, Any]:
        return self.hidden


class Grouped(Model[GroupedParams]):
    """A row whose value has no model gets nulls. A router model can supply the values."""

    kind = "grouped"
    params_type = GroupedParams

    def __init__(self, params: GroupedParams, state: State) -> None:
        super().__init__(params, state)
        self.router = state.parts.get(_ROUTER)
        self.members = {
            name.removeprefix(_MEMBER): part
            for name, part in state.parts.items()
            if name.startswith(_MEMBER)
        }
        self._first = next(iter(self.members.values()))
        for name in ("options_type", "roles", "metrics", "main_output", "ranking", "apply_bytes"):
            setattr(self, name, getattr(self._first, name))
        vars(self)["token_bytes"] = self._first.token_bytes * self._first.params.tokens_per_word()

    def member(self, name: str) -> Model[Any]:
        if name not in self.members:
            raise unknown("group", name, self.members)
        return self.members[name]

    __getitem__ = member

    def __contains__(self, name: str) -> bool:
        return name in self.members

    @classmethod
    def train(cls, data: Dataset, params: GroupedParams, uses: Uses) -> Self:
        raise InputError("Train a kind of model with --by COLUMN to get a grouped model.")

    def check_export(self, format: str) -> None:
        raise InputError(f"Choose one group to export with --group: {', '.join(self.members)}.")

    @cached_property
    def working_bytes(self) -> int:
        """The members take turns, but their small arrays are not mapped, and so stay."""
        members = self.members.values()
        arrays = (array for member in members for array in member.state.arrays.values())
        held = sum(array.nbytes for array in arrays if array.nbytes < LEAST_MAPPED_BYTES)
        held += _MEMBER_BYTES * len(members) + (self.router.working_bytes if self.router else 0)
        return held + max(member.working_bytes for member in members)

    def row_bytes(self) -> int:
        return max(member.row_bytes() for member in self.members.values())

    def input_roles(self) -> tuple[Role, ...]:
        return (*self._first.input_roles(), *(() if self.router else (GROUP,)))

    def apply(self, batch: pa.RecordBatch, options: Any) -> Mapping[str, pa.Array | Array]:
        values = _values(batch, self.router)
        # The result for no rows gives the columns, even if no member gets a row.
        results = [pa.table(dict(self._first.apply(_without_group(batch)[:0], options)))]
        places, done = np.full(len(batch), -1), 0  # Where each row is among the results.
        for value, positions, rows in _groups(batch, values):
            if value in self.members:
                results.append(pa.table(dict(self.members[value].apply(rows, options))))
                places[positions] = done + np.arange(len(rows))
                done += len(rows)
        table = pa.concat_tables(results, promote_options="permissive")
        table = table.take(pa.array(places, mask=places < 0))
        routed = {str(self.params.by): values} if self.router else {}
        return routed | {name: table[name].combine_chunks() for name in table.column_names}

    def evaluate(self, batch: pa.RecordBatch) -> Arrays:
        statistics: Arrays = defaultdict(lambda: np.zeros(len(batch)))
        for value, positions, rows in _groups(batch, _values(batch, self.router)):
            if value in self.members:
                for name, statistic in self.members[value].evaluate(rows).items():
                    statistics[name][positions] = statistic
        # The tally counts rows by the length of a statistic, even where no member saw any.
        return dict(statistics) or {"unrouted": np.zeros(len(batch))}

    def pictures(self, sample: pa.RecordBatch) -> list[AnyPicture]:
        groups = _groups(sample, _values(sample, self.router))
        samples = {value: rows for value, _, rows in groups if value in self.members}
        largest = sorted(samples, key=lambda value: -len(samples[value]))[:_PICTURED_GROUPS]
        return [
            msgspec.structs.replace(picture, title=f"{value}: {picture.title}")
            for value in largest
            for picture in self.members[value].pictures(samples[value])
        ]

    def succeeding(self, previous: Self, data: Dataset) -> Self:
        rows = partition(data, self.router)
        return self._with(
            {
                value: member.succeeding(previous[value], rows[value])
                if value in previous.members
                else member
                for value, member in self.members.items()
            }
        )

    def contenders(self, champion: Self, data: Dataset) -> tuple[Model[Any], Model[Any]]:
        """Both keep only the values that both know, and one router decides for both."""
        rows = partition(data, self.router)
        if lost := champion.members.keys() - self.members.keys():
            present = partition(data, champion.router) if champion.router else rows
            if missed := sorted(lost & present.keys()):
                raise Worse(f"It has no model for {len(missed)} of the champion's groups.")
        pairs = {
            value: member.contenders(champion[value], rows[value])
            for value, member in self.members.items()
            if value in champion.members
        }
        if not pairs:
            raise InputError("The two versions have no group in common.")
        return (
            self._with({value: pair[0] for value, pair in pairs.items()}),
            self._with({value: pair[1] for value, pair in pairs.items()}),
        )

    def pairs_with(self, other: Model[Any]) -> list[tuple[Model[Any], Model[Any]]]:
        return [
            (member, _member_or_whole(other, value))
            for value, member in self.members.items()
            if not isinstance(other, Grouped) or value in other
        ]

    def _with(self, members: Mapping[str, Model[Any]]) -> Self:
        parts = {_ROUTER: self.router} if self.router else {}
        parts |= {_MEMBER + value: member for value, member in members.items()}
        return type(self)(self.params, dataclasses.replace(self.state, parts=parts))


def trainer_for(kind: type[Model[Any]], params: Params) -> Trainer:
    return Trainer(kind, params) if params.by is None else _GroupTrainer(kind, params)


class _GroupTrainer(Trainer):
    """Trains one model for each value of `by`, which names a column or a model that is used."""

    def can_use(self, role: str) -> bool:
        return role == self.params.by or super().can_use(role)

    def reading(self, used: Iterable[str], columns: Columns) -> tuple[tuple[Role, ...], Columns]:
        by = str(self.params.by)
        if by in used:
            return self.kind.roles, columns
        return (*self.kind.roles, GROUP), columns | {GROUP.name: [by]}

    def train(self, data: Dataset, uses: Uses) -> Grouped:
        by, member_params = str(self.params.by), msgspec.structs.replace(self.params, by=None)
        router = uses.get(by)
        shared = {role: model for role, model in uses.items() if model is not router}
        state = State(parts={_ROUTER: router} if router else {})
        dev = partition(data.dev, router) if data.dev else {}
        spill = Spill(_KEPT_SHARE)
        failure = no_usable_rows(f'No row has a value for "{by}".')
        for value, rows in sorted(partition(data, router).items()):
            rows.dev = dev.get(value)
            member_uses = {role: _member_or_whole(model, value) for role, model in shared.items()}
            try:
                member = self.kind.train(rows, member_params, member_uses)
            except TooLarge as error:
                raise TooLarge(f"{value}: {error}") from None
            except InputError as error:
                failure = error
                state.notes.append(f"{value}: no model. {error}")
                continue
            member.state.columns = rows.columns
            state.parts[_MEMBER + value] = member = _kept(member, spill, member_uses.values())
            state.notes += [f"{value}: {note}" for note in member.state.notes]
            state.trace += [i._replace(phase=f"{value}: {i.phase}") for i in member.state.trace]
        if not any(name.startswith(_MEMBER) for name in state.parts):
            raise failure
        params = GroupedParams(seed=self.params.seed, by=by, hidden=self.params.lossy())
        return Grouped(params, state)


def _kept(model: Model[Any], spill: Spill, shared: Collection[Model[Any]]) -> Model[Any]:
    """The model without what it has cached, and with its arrays wherever there is room."""
    if model in shared:
        return model
    arrays = {name: spill.keep(array) for name, array in model.state.arrays.items()}
    parts = {name: _kept(part, spill, shared) for name, part in model.state.parts.items()}
    return type(model)(model.params, dataclasses.replace(model.state, arrays=arrays, parts=parts))


def _member_or_whole(model: Model[Any], value: str) -> Model[Any]:
    return model.members.get(value, model) if isinstance(model, Grouped) else model


def _values(batch: pa.RecordBatch, router: Model[Any] | None) -> pa.Array:
    """Each row's group, from its column or from the router's main output."""
    if router is None:
        return batch.column(GROUP.name)
    needed = [role.name for role in router.input_roles() if not role.gold]
    if missing := set(needed) - set(batch.schema.names):
        raise InputError(f"The model that supplies the groups needs {', '.join(missing)}.")
    results = router.apply(batch.select(needed), router.options_type())
    return pa.array(results[router.main_output]).cast(pa.string())


def _without_group(batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch.select([name for name in batch.schema.names if name != GROUP.name])


def _groups(
    batch: pa.RecordBatch, values: pa.Array
) -> Iterator[tuple[str, Int64Array, pa.RecordBatch]]:
    """Each value, with the positions and the content of its rows."""
    for value, positions in rows_by_value(values):
        yield value, positions, _without_group(batch).take(positions)


def partition(data: Dataset, router: Model[Any] | None) -> dict[str, Dataset]:
    """Each value's rows, in one pass over all."""
    spools: dict[str, Spool] = defaultdict(Spool)
    for batch in data:
        for value, _, rows in _groups(batch, _values(batch, router)):
            spools[value].add(rows)
            if len(spools) > MOST_GROUPS:
                raise InputError(f"by names a column with more than {MOST_GROUPS:,} values.")
    columns = {role: names for role, names in data.columns.items() if role != GROUP.name}
    return {value: data.group(value, spool.__iter__, columns) for value, spool in spools.items()}
