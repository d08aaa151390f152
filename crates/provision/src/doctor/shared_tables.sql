-- Follows readable.sql: the readable tables with no policy, and whether a column is named after
-- tenants. One without such a column counts only if the database has no row-level security at all.
select distinct jsonb_build_array(
  case when holder <> 0 then pg_get_userbyid(holder) end,
  jsonb_build_object('schema', nspname, 'name', relname, 'quoted', r.oid::regclass::text),
  has_tenants)::text
from readable join relations r on r.oid = relation,
lateral (
  select exists (select from pg_attribute where attrelid = r.oid and not attisdropped and attname ~* 'tenant')
) it (has_tenants)
where relkind in ('r', 'p') and not relrowsecurity and r.oid not in (select polrelid from pg_policy)
  and not exists (select from pg_class where oid = r.oid and relispartition)
  and (has_tenants or not exists (select from relations where relrowsecurity))
order by 1
