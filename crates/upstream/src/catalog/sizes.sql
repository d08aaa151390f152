-- The bytes and rows of each table, as the planner would take them. The catalog's own figures are
-- as old as the last vacuum, so the tables that seem largest are measured. That opens each one under a
-- lock, which for tens of thousands would swell the backend.
with tables as (
  select oid, relpages::float8 * current_setting('block_size')::int as noted_bytes, reltuples::float8,
    pg_stat_get_live_tuples(oid) as live_rows
  from pg_class
  where relkind in ('r', 'm') and oid >= 16384 and relpersistence <> 't'
),
measured as materialized (
  select oid, pg_relation_size(oid)::float8 as bytes
  from (
    select oid from tables
    where oid not in (
      select relation from pg_locks join pg_database d on d.oid = database
      where mode = 'AccessExclusiveLock' and relation is not null and datname = current_database())
    order by greatest(noted_bytes, live_rows * 100.0) desc
    limit 1000
  ) largest
),
sizes as (
  select tables.*, coalesce(bytes, noted_bytes) as bytes, noted_bytes > 0 and reltuples > 0 as is_counted
  from tables left join measured using (oid)
)
select coalesce(json_agg(json_build_array(oid::int8, json_build_array(
  bytes,
  case when is_counted then reltuples * bytes / noted_bytes when live_rows > 0 then live_rows else bytes / 100 end))), '[]')::text
from sizes
where bytes > 0
