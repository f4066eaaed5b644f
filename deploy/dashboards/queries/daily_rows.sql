-- What became of each day's rows. Days are in UTC.
SELECT date_trunc('day', arrived AT TIME ZONE 'UTC') AS "time", corpus AS series,
       sum(rows_kept) AS kept, sum(rows_duplicate) AS duplicate, sum(rows_rejected) AS rejected
FROM batches
GROUP BY 1, 2
ORDER BY 1, 2
