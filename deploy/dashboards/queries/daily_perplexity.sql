-- The perplexity of each day's arrivals. Days are in UTC.
SELECT CAST(day AS TIMESTAMP) AS "time", model || ' on ' || corpus AS series, perplexity
FROM daily_perplexity
ORDER BY 1, 2
