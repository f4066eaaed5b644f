"""Views for the usual questions. Each reads report tables only, in DuckDB and PostgreSQL alike.

PostgreSQL can replace a view only by one that keeps its columns, so add new ones at the end.
"""

from collections.abc import Mapping

VIEWS: Mapping[str, str] = {
    "latest_metrics": """
        SELECT model, version, corpus, split, slice, metric, value, low, high, n,
               higher_is_better, meaning, main, measured
        FROM (
            SELECT m.*, max(m.measured) OVER (PARTITION BY m.model, m.corpus, m.split) AS newest
            FROM metrics AS m
            JOIN versions AS v ON v.model = m.model AND v.version = m.version
            WHERE v.status = 'promoted'
        ) AS measurements
        WHERE measured = newest
    """,
    "current_models": """
        SELECT v.model, v.version, v.kind, v.corpus, v.created, v.rows, v.size,
               m.metric, m.value, m.low, m.high, m.higher_is_better,
               d.decided, d.action, d.challenger, d.reason
        FROM versions AS v
        LEFT JOIN (
            SELECT *, row_number() OVER (
                PARTITION BY model, version ORDER BY split = 'test' DESC, measured DESC, corpus
            ) AS place
            FROM metrics
            WHERE main AND slice = 'all'
        ) AS m ON m.model = v.model AND m.version = v.version AND m.place = 1
        LEFT JOIN (
            SELECT *, row_number() OVER (
                PARTITION BY model ORDER BY decided DESC, challenger DESC
            ) AS place
            FROM decisions
        ) AS d ON d.model = v.model AND d.place = 1
        WHERE v.status = 'promoted' OR EXISTS (  -- A revoked one serves until a run replaces it.
            SELECT 1 FROM findings AS f
            WHERE f.kind = 'outdated' AND f.model = v.model AND f.version = v.version
        )
    """,
    # A mean of the batches' perplexities would give a batch of one line the weight of any other.
    "daily_perplexity": """
        SELECT CAST(coalesce(t.day, b.arrived) AT TIME ZONE 'UTC' AS DATE) AS day,
               t.model, t.corpus,
               power(10, -sum(t.log10_prob) / sum(t.tokens)) AS perplexity,
               sum(t.tokens) AS tokens, count(*) AS batches
        FROM totals AS t
        JOIN batches AS b ON b.batch = t.batch AND b.corpus = t.corpus
        WHERE t.tokens > 0 AND b.status IS DISTINCT FROM 'discarded'
        GROUP BY 1, 2, 3
    """,
    "daily_funnel": """
        SELECT CAST(b.arrived AT TIME ZONE 'UTC' AS DATE) AS day, f.corpus, f.export, f.stage,
               CASE WHEN f.stage = 'kept' AND b.status = 'waiting' THEN 'set aside'
                    ELSE f.reason END AS reason,
               min(f.position) AS position, sum(f.rows) AS rows, sum(f.bytes) AS bytes
        FROM funnel AS f
        JOIN batches AS b ON b.batch = f.batch AND b.corpus = f.corpus
        GROUP BY 1, 2, 3, 4, 5
    """,
    "open_alerts": """
        SELECT monitor, corpus, batch, source, model, version, measure, value, reference,
               threshold, measured
        FROM drift
        WHERE alert AND status = 'open'
    """,
}
