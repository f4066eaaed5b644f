-- The last hundred steps that failed or refused their input.
SELECT started, step, target, status, error
FROM runs
WHERE status <> 'done'
ORDER BY started DESC
LIMIT 100
