"""The pipeline. This one table drives the idle check, the dry run and both flows."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from gramline.tasks.announce import Announce
from gramline.tasks.buckets import CutBuckets
from gramline.tasks.clean import Clean
from gramline.tasks.compact import Compact
from gramline.tasks.compare import Compare
from gramline.tasks.count import Count, CountCorpus
from gramline.tasks.deduplicate import Deduplicate
from gramline.tasks.draw import Draw
from gramline.tasks.entropy import MeasureEntropy
from gramline.tasks.evaluate import Evaluate
from gramline.tasks.export import Export
from gramline.tasks.ingest import Ingest
from gramline.tasks.monitor import Monitor
from gramline.tasks.notify import Notify
from gramline.tasks.promote import Promote
from gramline.tasks.publish import Publish
from gramline.tasks.rekey import Rekey
from gramline.tasks.report import Report
from gramline.tasks.retract import Retract
from gramline.tasks.score import Score
from gramline.tasks.split import Split
from gramline.tasks.step import Step
from gramline.tasks.survey import TakeSurvey
from gramline.tasks.train import Train
from gramline.tasks.withdraw import Withdraw
from gramline.workspace.workspace import Workspace

AnyStep = Step[Any, Any]

STEPS: tuple[type[AnyStep], ...] = (
    Rekey,
    Ingest,
    Clean,
    Monitor,
    Withdraw,
    Deduplicate,
    Split,
    CountCorpus,
    Count,
    Train,
    Evaluate,
    Promote,
    Monitor,  # Again, for a monitor whose model has only now got its first version.
    Score,
    CutBuckets,
    Export,
    Retract,
    Compact,
    Announce,
    TakeSurvey,
    Compare,
    Draw,
    MeasureEntropy,
    Report,
    Publish,
    Notify,
)


def stages(workspace: Workspace, steps: Iterable[type[AnyStep]]) -> Iterator[list[AnyStep]]:
    """A stage is the neighbouring steps for one target, such as count to promote for one model.

    So a model is promoted before one that uses it is trained. A failure ends only its own stage.
    Where a corpus is made from other corpora or by models, the table is walked once for each level.
    """
    groups = [list(classes) for _, classes in groupby(steps, lambda step: step.targets)]
    last_level = max((corpus.level for corpus in workspace.corpora.values()), default=0)
    for level in range(last_level + 1):
        for classes in groups:
            first = classes[0]
            for target in first.targets(workspace):
                target_level = first.level(target)
                if level == (last_level if target_level is None else target_level):
                    yield [step_class(workspace.store, target) for step_class in classes]
