-- The start of a query: the relations that PUBLIC and the roles in $1 may read. Column 0 is all.
with recursive holders (oid) as (
  select oid from pg_roles where rolname = any ($1::text[]) union all select 0
), relations as (
  select c.oid, relkind, relowner, relacl, relrowsecurity, relforcerowsecurity, reloptions, relname, nspname
  from pg_class c join pg_namespace n on n.oid = relnamespace
  where c.oid >= 16384 and relkind in ('r', 'p', 'v', 'm', 'f') and relpersistence <> 't' and nspname <> 'information_schema'
), readable (holder, relation, "column") as (
  select grantee, r.oid, 0 from relations r, aclexplode(coalesce(relacl, acldefault('r', relowner)))
  where privilege_type = 'SELECT' and grantee in (table holders)
  union all
  select grantee, r.oid, attnum from relations r join pg_attribute on attrelid = r.oid and not attisdropped, aclexplode(attacl)
  where privilege_type = 'SELECT' and grantee in (table holders)
  union all
  select 'pg_read_all_data'::regrole, oid, 0 from relations where 'pg_read_all_data' = any ($1::text[])
)
