-- The family of each type that a column has, seen through domains.
with recursive bases (oid, base) as (
  select distinct atttypid, atttypid from pg_attribute where attrelid >= 16384 and attnum > 0
  union all
  select b.oid, t.typbasetype from bases b join pg_type t on t.oid = b.base and t.typtype = 'd'
)
select json_build_array(b.oid::int8,
  case
    when t.typtype = 'e' then 'enum'
    when t.typname = 'citext' and e.nspname is not null then 'citext'
    when exists (
      select from pg_type it where it.oid in (t.oid, t.typelem)
        and (it.typtype = 'c' or it.typname in ('json', 'jsonb', 'xml', 'tsvector', 'hstore'))
    ) then 'document'
    when t.typnamespace <> 'pg_catalog'::regnamespace then 'other'
    when t.typname in ('text', 'varchar', 'bpchar', 'name') then 'text'
    when t.typname in ('int2', 'int4', 'int8') then 'integer'
    when t.typname in ('inet', 'cidr', 'macaddr', 'macaddr8') then 'network'
    when t.typname in ('uuid', 'numeric', 'bytea', 'date', 'timestamp', 'timestamptz', 'bool') then t.typname::text
    else 'other'
  end,
  e.nspname)::text
from bases b
join pg_type t on t.oid = b.base and t.typtype <> 'd'
left join (
  select d.objid, n.nspname
  from pg_depend d join pg_extension x on x.oid = d.refobjid join pg_namespace n on n.oid = x.extnamespace
  where (d.classid, d.refclassid, d.deptype) = ('pg_type'::regclass, 'pg_extension'::regclass, 'e')
) e on e.objid = coalesce(nullif(t.typelem, 0), t.oid)
