-- The roles, schemas and rights that a plan starts from. $1 is the names of the roles that it
-- wants, $2 the comments of those that it has made, and $3 its schemas.
with database as (
  select * from pg_database where datname = current_database()
), ours as (
  select r.*, shobj_description(r.oid, 'pg_authid') as comment from pg_roles r
  where rolname = any ($1::text[]) or shobj_description(r.oid, 'pg_authid') = any ($2::text[])
), objects (kind, schema, name, "column", owner, acl) as (
  select 'DATABASE', null::name, datname, null::name, datdba, coalesce(datacl, acldefault('d', datdba)) from database
  union all
  select 'SCHEMA', null, nspname, null, nspowner, nspacl from pg_namespace
  union all
  select case relkind when 'S' then 'SEQUENCE' else 'TABLE' end, nspname, relname, null, relowner, relacl
  from pg_class join pg_namespace n on n.oid = relnamespace
  union all
  select 'TABLE', nspname, relname, attname, relowner, attacl
  from pg_attribute join pg_class c on c.oid = attrelid join pg_namespace n on n.oid = relnamespace
  where attacl is not null and not attisdropped
), rights as (
  select kind, schema, name, "column", privilege_type, grantee
  from objects, aclexplode(acl) where grantee <> owner
)
select json_build_object(
  'version', current_setting('server_version_num')::int,
  'encoding', getdatabaseencoding(),
  'is_superuser', current_setting('is_superuser')::bool,
  'can_grant_connect', has_database_privilege(current_database(), 'connect with grant option'),
  'roles', array(
    select json_build_object(
      'name', rolname, 'comment', comment, 'connection_limit', rolconnlimit, 'can_log_in', rolcanlogin,
      'is_at_hand', pg_has_role(oid, 'usage'),
      'powers', array_remove(array[
        case when rolsuper then 'SUPERUSER' end, case when rolbypassrls then 'BYPASSRLS' end,
        case when rolcreaterole then 'CREATEROLE' end, case when rolcreatedb then 'CREATEDB' end,
        case when rolreplication then 'REPLICATION' end], null),
      'groups', array(select g.rolname from pg_roles g where pg_has_role(ours.oid, g.oid, 'usage') and ours.rolname = any ($1::text[])),
      'settings', coalesce((select setconfig from pg_db_role_setting, database d where (setrole, setdatabase) = (ours.oid, d.oid)), '{}'))
    from ours),
  'other_roles', array(
    select rolname from pg_roles r
    where not rolsuper and rolname !~ '^pg_' and coalesce(shobj_description(oid, 'pg_authid'), '') !~ '^pgleash '
      and not exists (select from ours where comment ~ '^pgleash ' and pg_has_role(ours.oid, r.oid, 'member'))
    order by rolname),
  'schemas', array(
    select json_build_object(
      'name', nspname, 'comment', obj_description(n.oid, 'pg_namespace'),
      'is_at_hand', pg_has_role(nspowner, 'usage'),
      'has_operators', exists (
        select from pg_operator o join pg_depend on (classid, objid, deptype) = ('pg_operator'::regclass, o.oid, 'e')
        where oprnamespace = n.oid))
    from pg_namespace n where nspname !~ '^pg_' order by nspname),
  'owns_database', (select pg_has_role(datdba, 'usage') from database),
  'grants', array(
    select json_build_object(
      'grantee', case when grantee <> 0 then pg_get_userbyid(grantee) end, 'privilege', privilege_type,
      'object', json_build_object('kind', kind, 'schema', schema, 'name', name), 'column', "column")
    from rights
    where grantee in (select oid from ours) or coalesce(schema, name) = any ($3::text[]) and kind <> 'DATABASE'
      or grantee = 0 and kind in ('DATABASE', 'SCHEMA')),
  'future_grants', array(
    select distinct jsonb_build_object(
      'creator', pg_get_userbyid(defaclrole), 'is_own', pg_get_userbyid(defaclrole) = current_user, 'schema', nspname,
      'kind', case defaclobjtype when 'r' then 'TABLES' else 'SEQUENCES' end,
      'grantee', case when grantee <> 0 then pg_get_userbyid(grantee) end)
    from pg_default_acl left join pg_namespace n on n.oid = defaclnamespace, aclexplode(defaclacl)
    where defaclobjtype in ('r', 'S') and grantee <> defaclrole)
)::text
