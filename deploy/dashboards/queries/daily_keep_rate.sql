-- The share of each day's rows that a corpus keeps, and of those that an export keeps.
SELECT CAST(day AS timestamp) AS "time", corpus || coalesce(' → ' || export, '') AS series,
       1.0 * sum(CASE WHEN reason IS NULL THEN rows ELSE 0 END) / sum(rows) AS kept
FROM daily_funnel
GROUP BY 1, 2
ORDER BY 1, 2
