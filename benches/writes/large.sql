-- The same in a table that counts as large, where the plan gate looks first.
\set aid random(1, 1000000)
update pgbench_accounts set abalance = abalance + 1 where aid = :aid
