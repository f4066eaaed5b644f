"""The findings that the ledger holds: alerts, cut files, holds, and decisions not carried out."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from gramline.core.progress import quantity
from gramline.reports.health.findings import Finding, Remedy, command_in, listed
from gramline.storage.store.ledger import Batch, Decision, Ledger, MonitorResult, Version, in_ranges
from gramline.storage.store.promotions import differ_in_settings, is_unfit, open_hold
from gramline.workspace.batches import root_of, stalled_pieces
from gramline.workspace.config import Config
from gramline.workspace.export_places import is_in_place

NAMED_FILES = 3
MOST_SUSPECTS = 20  # With more new batches than this, discarding them all is poor advice.


def _named_files(batches: list[Batch]) -> str:
    files = list(dict.fromkeys(batch.name for batch in batches))
    if len(files) > NAMED_FILES:
        named = files[: NAMED_FILES - 1]
        files = [*named, f"{len(files) - len(named)} more files"]
    return listed(files)


class PendingDecisions:
    """`project` is what `--project` takes, for the commands in the remedies."""

    def __init__(self, ledger: Ledger, config: Config, project: str) -> None:
        self._ledger, self._config, self._project = ledger, config, project
        self._set_aside = ledger.set_aside()
        self._open_alerts = ledger.open_alerts()
        self._run = self._command("run")

    def _command(self, *words: object) -> str:
        return command_in(self._project, *words)

    def _on_batches(self, verb: str, corpus: str, batches: list[int]) -> str:
        options = [word for number in batches for word in ("--batch", number)]
        return self._command(verb, corpus, *options)

    def findings(self, last_start: float) -> Iterator[Finding]:
        """`last_start` is when a run last looked at the landing files."""
        yield from self._alerts()
        yield from self._files_cut_short(last_start)
        yield from self._stalled_mirrors()
        for model in self._config.models:
            yield from self._of_model(model)
        yield from self._of_exports()
        if self._ledger.forget_requests > self._ledger.counters.get("collected_forgets", 0):
            yield Finding(
                kind="unerased",
                id="unerased",
                title="The store's old files may still hold forgotten rows",
                remedies=[Remedy("To finish the erasure", [self._run, self._command("gc")])],
            )

    def _alerts(self) -> Iterator[Finding]:
        """One for each batch, or for each pool of small batches. The newest come first."""
        pools = {alert.batch: alert.pool for alert in self._open_alerts if alert.pool}
        groups: dict[int, list[MonitorResult]] = defaultdict(list)
        for alert in self._open_alerts:
            if self._ledger.batches[str(alert.batch)].corpus in self._config.corpora:
                groups[pools.get(alert.batch, alert.batch)].append(alert)
        for number in sorted(groups, reverse=True):
            yield self._alert(number, groups[number])

    def _alert(self, number: int, alerts: list[MonitorResult]) -> Finding:
        numbers = sorted({alert.batch for alert in alerts})
        batches = [self._ledger.batches[str(n)] for n in numbers]
        corpus = batches[0].corpus
        verb = "is" if len({batch.name for batch in batches}) == 1 else "are"
        rows = quantity(sum(batch.rows for batch in batches), "row")
        causes = dict.fromkeys(cause for alert in alerts for cause in alert.summary.split("; "))
        lines = [f"{rows} set aside until you decide.", *(f"• {cause}" for cause in causes)]
        accept = [self._on_batches("acknowledge", corpus, numbers), self._run]
        if gated := self._gated_on(corpus):
            # Even fine rows may make a worse version. `keep` then closes the hold on that.
            accept.append(self._command("keep", *gated))
        return Finding(
            kind="alert",
            id=f"alert:{number}",
            title=f"{_named_files(batches)} {verb} unlike the rest of {corpus}",
            detail="\n".join(lines),
            since=batches[-1].ingested,
            corpus=corpus,
            batches=numbers,
            remedies=[
                Remedy("If it is fine", accept),
                Remedy("If it is junk", [self._on_batches("discard", corpus, numbers), self._run]),
            ],
        )

    def _files_cut_short(self, last_start: float) -> Iterator[Finding]:
        for key, batch in self._ledger.cut_short().items():
            file = self._ledger.sources[key]
            if batch.corpus not in self._config.corpora or last_start < (file.cut_short_from or 0):
                continue
            accept = self._on_batches("acknowledge", batch.corpus, [batch.number])
            yield Finding(
                kind="truncated",
                id=f"truncated:{key}",
                title=f"{file.name} is cut short",
                detail=f"Its whole rows are in {batch.corpus}, but any number may be missing.",
                since=batch.ingested,
                corpus=batch.corpus,
                batches=[batch.number],
                remedies=[
                    Remedy("Once the whole file has taken its place", [self._run]),
                    Remedy("To do without the rest", [accept]),
                ],
            )

    def _stalled_mirrors(self) -> Iterator[Finding]:
        """Discarding a junk shard closes its alert, but the other shards still wait for it."""
        discarded = self._ledger.discarded()
        for corpus in self._config.corpora:
            pieces = stalled_pieces(discarded, self._ledger.batches_of(corpus))
            if not (rows := sum(piece.rows for piece in pieces if not piece.discarded)):
                continue
            junk = [piece for piece in pieces if piece.discarded]
            numbers = [piece.number for piece in junk]
            restore = self._on_batches("restore", corpus, numbers)
            yield Finding(
                kind="stalled",
                id=f"stalled:{numbers[0]}",
                title=f"{corpus} waits for {_named_files(junk)}, which you discarded",
                detail=f"It keeps its old rows, and holds back {quantity(rows, 'new row')}.",
                since=junk[0].ingested,
                corpus=corpus,
                batches=numbers,
                remedies=[
                    Remedy("Once it is mended, or removed to do without its rows", [self._run]),
                    Remedy("If it is fine after all", [restore, self._run]),
                ],
            )

    def _gated_on(self, corpus: str) -> list[str]:
        """The corpus's models that have a champion, and wait for no other decision."""
        corpora, names = self._config.corpora, []
        for name, model in self._config.models.items():
            if model.corpus not in corpora or root_of(corpora, model.corpus) != corpus:
                continue
            hold = open_hold(self._ledger, name)
            if self._ledger.current(name) and (hold is None or hold.is_hold_for_alert):
                names.append(name)
        return names

    def _of_model(self, name: str) -> Iterator[Finding]:
        ledger = self._ledger
        champion, last = ledger.current(name), ledger.promotion_state(name).decision
        if champion and is_unfit(ledger, champion, self._set_aside):
            cause = "forgotten" if champion.revoked else "set aside"
            yield Finding(
                kind="outdated",
                id=f"outdated:{champion.key}",
                title=f"{name} v{champion.number} still serves, but saw rows that are {cause}",
                model=name,
                version=champion.number,
                remedies=[Remedy("To replace it with a version that lacks them", [self._run])],
            )
        if hold := open_hold(ledger, name):
            yield self._hold(hold, ledger.versions[f"{name}@{hold.challenger}"], champion)
        elif last and (champion is None or last.action == "withdraw"):
            yield self._withdrawal(last, champion)
        elif champion is None:
            yield Finding(
                kind="untrained",
                id=f"untrained:{name}",
                title=f"{name} has no version yet",
                model=name,
                remedies=[Remedy("Once it has rows to train on", [self._run])],
            )

    def _hold(self, hold: Decision, held: Version, champion: Version | None) -> Finding:
        serving = f"v{champion.number} stays in use" if champion else "none is in use"
        finding = Finding(
            kind="held",
            id=f"held:{held.key}",
            title=f"{held.model} v{held.number} is held, and {serving}",
            since=hold.decided,
            model=held.model,
            version=held.number,
        )
        promote = [self._command("promote", held.key), self._run]
        keep = self._command("keep", held.model)
        if any(held.saw(alert.batch) for alert in self._open_alerts):
            return replace(
                finding,
                detail="It was trained on rows under an open alert. Decide on that alert first.",
                remedies=[Remedy("To use it anyway, and accept those rows", promote)],
            )
        if hold.is_hold_for_alert:
            compare = Remedy("To compare them", [self._run])
            if champion:
                compare = Remedy("To compare them, and keep the better", [self._run, keep])
            return replace(
                finding,
                kind="outdated",
                id=f"outdated:{held.key}",
                title=f"{held.model} v{held.number} has yet to meet the gate",
                detail=f"The alert that held it is closed. Meanwhile {serving}.",
                version=None,  # That of an `outdated` finding is taken for the one in service.
                remedies=[compare],
            )
        remedies = []
        if champion:
            remedies.append(Remedy(f"To keep v{champion.number}", [keep]))
            # If new settings made it worse, discarding rows would only bring another hold.
            if not differ_in_settings(champion, held):
                remedies += self._discarding_suspects(held)
        remedies.append(Remedy("To use it anyway", promote))
        return replace(finding, message=hold.reason, remedies=remedies)

    def _discarding_suspects(self, held: Version) -> Iterator[Remedy]:
        """Later versions would have the batches that made this one worse, and be held too."""
        ranges = self._ledger.promotion_state(held.model).suspect_batches
        if not 0 < sum(last - first + 1 for first, last in ranges) <= MOST_SUSPECTS:
            return
        numbers = [n for first, last in ranges for n in range(first, last + 1)]
        batches = [self._ledger.batches[str(n)] for n in numbers if in_ranges(n, held.batches)]
        if batches and not any(batch.retired or batch.discarded for batch in batches):
            discard = self._on_batches("discard", batches[0].corpus, [b.number for b in batches])
            yield Remedy("If the rows that it adds are junk", [discard, self._run])

    def _withdrawal(self, last: Decision, champion: Version | None) -> Finding:
        name, title = last.model, f"{last.model} has no version in use"
        remedy = Remedy("Once it has rows to train on", [self._run])
        if champion:
            title = f"{name} v{last.challenger} was withdrawn, and v{champion.number} is in use"
            remedy = Remedy(f"To keep v{champion.number}", [self._command("keep", name)])
        return Finding(
            kind="withdrawn",
            id=f"withdrawn:{name}@{last.challenger}",
            title=title,
            message=last.reason if last.action == "withdraw" else None,
            since=last.decided,
            model=name,
            remedies=[remedy],
        )

    def _of_exports(self) -> Iterator[Finding]:
        config, causes = self._config, {}
        for key, record in self._ledger.exported.items():
            export = config.exports.get(record.export)
            if record.forgotten:
                causes[record.export] = "forgotten"
            elif (
                export
                and not self._set_aside.isdisjoint(record.batches)
                and is_in_place(config.path.parent, export, config.locate(key))
            ):
                causes.setdefault(record.export, "set aside")
        for name, cause in causes.items():
            yield Finding(
                kind="outdated",
                id=f"outdated:export:{name}",
                title=f"The export {name} still has rows that are {cause}",
                remedies=[Remedy("To write it again without them", [self._run])],
            )
