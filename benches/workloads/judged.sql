-- A long statement of a new shape each time, which costs the proxy more than it costs Postgres.
-- modes: simple
\set n random(1, 1000000000000)
SELECT count(*) AS count_:n FROM pgbench_branches WHERE
    bid = 1 OR bid = 2 OR bid = 3 OR bid = 4 OR bid = 5 OR bid = 6 OR bid = 7 OR bid = 8 OR bid = 9 OR bid = 10 OR
    bid = 11 OR bid = 12 OR bid = 13 OR bid = 14 OR bid = 15 OR bid = 16 OR bid = 17 OR bid = 18 OR bid = 19 OR
    bid = 20 OR bid = 21 OR bid = 22 OR bid = 23 OR bid = 24 OR bid = 25 OR bid = 26 OR bid = 27 OR bid = 28 OR
    bid = 29 OR bid = 30 OR bid = 31 OR bid = 32 OR bid = 33 OR bid = 34 OR bid = 35 OR bid = 36 OR bid = 37 OR
    bid = 38 OR bid = 39 OR bid = 40;
