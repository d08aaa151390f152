-- A filter on a skewed column, which must be planned for each value.
-- modes: simple
\set tenant random(0, 1) * random(1, 2000)
SELECT * FROM events WHERE tenant = :tenant ORDER BY id DESC LIMIT 5;
