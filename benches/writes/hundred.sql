-- A hundred rows.
\set aid random(1, 9900)
update customers set name = reverse(name) where id between :aid and :aid + 99
