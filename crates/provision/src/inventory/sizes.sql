-- Each relation's bytes and estimated rows, its partitions' too, and the usual width of its columns.
with recursive parts (whole, part) as (
  select oid, oid from pg_class where relkind in ('r', 'p', 'm') and not relispartition and oid >= 16384
  union all
  select whole, inhrelid from parts join pg_inherits on inhparent = part
), widths as (
  select schemaname, tablename, json_object_agg(attname, avg_width) as widths
  from pg_stats group by schemaname, tablename
)
select json_build_object('oid', c.oid::int8, 'bytes', bytes, 'rows', rows, 'widths', coalesce(widths, '{}'))::text
from (
  select whole, coalesce(sum(pg_total_relation_size(part)), 0)::int8 as bytes,
    sum(reltuples::float8) filter (where reltuples >= 0 and relkind <> 'p')::int8 as rows
  from parts join pg_class on oid = part group by whole
) sums
join pg_class c on c.oid = whole
join pg_namespace n on n.oid = c.relnamespace
left join widths on (schemaname, tablename) = (n.nspname, c.relname)
