-- The rows that each stage took each day. Days are in UTC.
SELECT CAST(day AS timestamp) AS "time",
       coalesce(export, corpus) || ': '
           || CASE WHEN stage IN ('export', 'kept') THEN reason ELSE stage END AS series,
       sum(rows) AS rows
FROM daily_funnel
WHERE reason IS NOT NULL
GROUP BY 1, 2
ORDER BY 1, 2
