-- A join by keys, which is reused
\set id random(1, 200000)
SELECT e.note, c.name FROM events e JOIN customers c ON c.id = e.tenant WHERE e.id = :id;
