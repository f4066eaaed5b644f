-- The commonest languages, domains, removed lines and benchmark items of each corpus.
SELECT corpus, subject, value, rows, kept
FROM tallies
ORDER BY corpus, subject, rows DESC, md5(value)
