-- One row by its key.
\set aid random(1, 9900)
update customers set name = reverse(name) where id = :aid
