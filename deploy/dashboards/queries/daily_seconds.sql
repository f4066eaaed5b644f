-- Where each day's time went. Days are in UTC.
SELECT date_trunc('day', started AT TIME ZONE 'UTC') AS "time", step AS series,
       sum(seconds) AS seconds
FROM runs
GROUP BY 1, 2
ORDER BY 1, 2
