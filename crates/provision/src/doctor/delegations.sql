-- Follows readable.sql: where a plain REVOKE from a holder would not do, since the right comes from
-- another grantor than the owner, or may have been passed on.
, objects (name, owner, acl) as (
  select oid::regclass::text, relowner, relacl from pg_class
  union all
  select c.oid::regclass::text, relowner, attacl from pg_attribute join pg_class c on c.oid = attrelid where not attisdropped
  union all
  select oid::regprocedure::text, proowner, proacl from pg_proc where proacl is not null
  union all
  select quote_ident(nspname), nspowner, nspacl from pg_namespace
  union all
  select quote_ident(datname), datdba, datacl from pg_database where datname = current_database()
  union all
  select quote_ident(srvname), srvowner, srvacl from pg_foreign_server
  union all
  select quote_ident(fdwname), fdwowner, fdwacl from pg_foreign_data_wrapper
)
select distinct jsonb_build_object(
  'holder', case when grantee <> 0 then pg_get_userbyid(grantee) end, 'object', name,
  'grantor', case when grantor <> owner then pg_get_userbyid(grantor) end)::text
from objects, aclexplode(acl)
where acl is not null and grantee in (table holders) and grantee <> owner and (grantor <> owner or is_grantable)
