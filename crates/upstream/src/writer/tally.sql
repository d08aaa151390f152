-- The rows that this backend has changed and not yet reported, by table.
-- Earlier transactions count too, so only a difference means anything.
select *
from (
  select oid, pg_catalog.pg_stat_get_xact_tuples_inserted(oid) as inserted,
    pg_catalog.pg_stat_get_xact_tuples_updated(oid) as updated, pg_catalog.pg_stat_get_xact_tuples_deleted(oid) as deleted
  from pg_catalog.pg_class
  where oid >= 16384 and relkind = 'r' and {among}
  offset 0
) tables
where inserted + updated + deleted > 0
