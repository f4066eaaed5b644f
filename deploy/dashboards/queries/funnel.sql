-- What became of the rows of each corpus, and then of each export, in the order of work.
SELECT corpus, coalesce(export, '') AS export, stage, coalesce(reason, 'kept') AS reason,
       sum(rows) AS rows,
       100.0 * sum(rows) / sum(sum(rows)) OVER (PARTITION BY corpus, export) AS percent
FROM daily_funnel AS f
GROUP BY corpus, f.export, stage, f.reason
ORDER BY 1, 2, min(position), 5 DESC, 4
