-- Why the server's counts would not tell all that this transaction has changed, if so.
select 'track_counts is off' where not pg_catalog.current_setting('track_counts')::pg_catalog.bool
union all
select pg_catalog.format(
  case when mode = 'RowExclusiveLock' then 'it writes to %s, which is no table of this database' else 'it truncates or alters %s' end,
  relation::pg_catalog.regclass)
from pg_catalog.pg_locks left join pg_catalog.pg_class c on c.oid = relation
where $1 and pid = pg_catalog.pg_backend_pid() and locktype = 'relation' and coalesce(relpersistence, 'p') <> 't'
  and (mode = 'AccessExclusiveLock' and c.oid is not null or mode = 'RowExclusiveLock' and relkind = 'f')
limit 1
