"""A small JSON file beside an export: its files, and the settings and versions behind them."""

from typing import Any

import msgspec

from gramline.storage.store.ledger import Ledger
from gramline.workspace.config import locate
from gramline.workspace.exports.files import owned_files
from gramline.workspace.items import ProjectCorpus, ProjectExport, changed_settings


def manifest_of(ledger: Ledger, export: ProjectExport) -> dict[str, Any]:
    root = locate(export.corpus.folder, export.settings.to).rstrip("/")
    files = [
        {
            "path": location.removeprefix(f"{root}/")
            if location != root
            else root.rpartition("/")[2],
            "rows": record.rows,
            "bytes": record.size,
            "sha256": record.sha256,
        }
        for location, record in sorted(owned_files(ledger, export).items())
        if record.unit_files and f"{location}/".startswith(f"{root}/") and not record.is_dropped
    ]
    corpora = _line_of(export.corpus)
    models = [*export.models, *(m for c in corpora for m in (*c.opened_models, *c.scoring_models))]
    versions = filter(None, (ledger.current(model.name) for model in models))
    manifest = {
        "export": export.name,
        "rows": sum(record["rows"] for record in files),  # type: ignore[misc]
        "files": files,
        "settings": changed_settings(export.settings),
        "corpora": {corpus.name: changed_settings(corpus.settings) for corpus in corpora},
        "models": {version.model: version.key for version in versions},
    }
    return dict(msgspec.to_builtins(manifest))


def _line_of(corpus: ProjectCorpus) -> list[ProjectCorpus]:
    return [corpus, *(_line_of(corpus.upstream) if corpus.upstream else [])]
