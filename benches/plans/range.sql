-- A join over a range of keys, short or long
\set last 10 + random(0, 1) * 20000
SELECT count(c.name) FROM events e JOIN customers c ON c.id = e.tenant + 1 WHERE e.id <= :last;
