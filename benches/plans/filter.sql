-- The newest rows of a tenant, large or small
\set tenant random(0, 1) * random(1, 2000)
SELECT * FROM events WHERE tenant = :tenant ORDER BY id DESC LIMIT 5;
