-- Ten rows of a large table, which the plan gate must have explained.
-- modes: simple
\set aid random(1, 100000 * :scale - 9)
SELECT abalance FROM pgbench_accounts WHERE aid BETWEEN :aid AND :aid + 9;
