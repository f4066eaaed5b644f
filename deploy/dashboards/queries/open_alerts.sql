-- Batches that wait for `gramline acknowledge` or `gramline discard`.
SELECT measured, monitor, batch, source, measure, value, reference, threshold
FROM open_alerts
ORDER BY batch DESC, monitor, measure
