-- One row by its key and its tenant
\set id random(1, 200000)
\set tenant random(0, 1) * random(1, 2000)
SELECT * FROM events WHERE id = :id AND tenant = :tenant;
