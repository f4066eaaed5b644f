-- Batches that wait for `gramline acknowledge` or `gramline forget`.
SELECT measured, monitor, batch, source, measure, value, reference, threshold
FROM open_alerts
ORDER BY batch DESC, monitor, measure
