-- A few real rows for each reason. With corpus_text = false, their text is null.
SELECT coalesce(export, corpus) AS place, reason, batch, detail, text, url
FROM examples
WHERE threshold IS NULL
ORDER BY 1, 2, 3, md5(text), md5(url)
