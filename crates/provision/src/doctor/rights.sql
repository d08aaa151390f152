-- Follows readable.sql: what PUBLIC and the roles in $1 may do besides reading, by kind of right.
-- An owner's rights are one kind, since it can grant itself the rest.
, reached (relation) as (
  select relation from readable
  union
  select refobjid from reached join pg_rewrite w on ev_class = relation
  join pg_depend on (classid, objid, refclassid) = ('pg_rewrite'::regclass, w.oid, 'pg_class'::regclass)
), called_by_views as (
  -- A view needs no right on the schema of a function that it calls.
  select refobjid from reached join pg_rewrite w on ev_class = relation
  join pg_depend on (classid, objid, refclassid) = ('pg_rewrite'::regclass, w.oid, 'pg_proc'::regclass)
), usable as (
  select n.oid from pg_namespace n
  where exists (
    select from aclexplode(coalesce(nspacl, acldefault('n', nspowner)))
    where privilege_type = 'USAGE' and grantee in (table holders)
  ) or 'pg_read_all_data' = any ($1::text[])
), writable as (
  select c.oid, relkind, relowner, relacl, relname, nspname, format('%I.%I', nspname, relname) as object
  from pg_class c join pg_namespace n on n.oid = relnamespace
  where c.oid >= 16384 and relkind in ('r', 'p', 'v', 'm', 'f', 'S') and relpersistence <> 't' and nspname <> 'information_schema'
), on_relations as (
  select r.*, a.* from writable r, aclexplode(relacl) a
  union all
  select r.*, a.* from writable r join pg_attribute on attrelid = r.oid and not attisdropped, aclexplode(attacl) a
), database as (
  select datdba, quote_ident(datname) as object, coalesce(datacl, acldefault('d', datdba)) as acl
  from pg_database where datname = current_database()
), functions as (
  select p.oid, proname, nspname, proowner, coalesce(proacl, acldefault('f', proowner)) as acl,
    case
      when probin ~ '(^|/)dblink$' and prorettype <> 'void'::regtype and proname !~ '^dblink_(build|get_pkey|current)' then 'dblink'
      when p.oid < 16384 and proname in ('pg_read_file', 'pg_read_binary_file', 'pg_ls_dir', 'lo_import', 'lo_export') then 'files'
      when p.oid < 16384 and proname in ('lo_creat', 'lo_create', 'lo_from_bytea') then 'large_object'
      when prosecdef and prorettype not in ('trigger'::regtype, 'event_trigger'::regtype) then 'definer'
    end as kind
  from pg_proc p join pg_namespace n on n.oid = pronamespace
  where pronamespace in (table usable) or p.oid in (table called_by_views)
), rights (kind, holder, schema, name, object) as (
  select
    case
      when relkind = 'S' then case privilege_type when 'SELECT' then 'sequence_read' else 'sequence' end
      when privilege_type = 'MAINTAIN' then 'maintain'
      when privilege_type not in ('SELECT', 'REFERENCES') then 'write'
      when relkind = 'f' and privilege_type = 'SELECT' then 'foreign_table'
    end, grantee, nspname, relname, object
  from on_relations where grantee <> relowner
  union all
  select 'owner', relowner, nspname, relname, object from writable where relkind <> 'S'
  union all
  select 'owner', nspowner, null, nspname, 'the schema ' || quote_ident(nspname) from pg_namespace
  where nspname !~ '^pg_' and nspowner <> 'pg_database_owner'::regrole
  union all
  select 'future', grantee, null, null, concat('FOR ROLE ', defaclrole::regrole, ' IN SCHEMA ' || nullif(defaclnamespace, 0)::regnamespace::text)
  from pg_default_acl, aclexplode(defaclacl)
  where defaclobjtype = 'r' and grantee <> defaclrole and privilege_type not in ('SELECT', 'REFERENCES', 'MAINTAIN')
  union all
  select 'database_owner', datdba, null, null, object from database
  union all
  select 'create', grantee, null, nspname, quote_ident(nspname) from pg_namespace, aclexplode(nspacl)
  where privilege_type = 'CREATE' and grantee <> nspowner
  union all
  select case privilege_type when 'CREATE' then 'create_schema' when 'TEMPORARY' then 'temp' end, grantee, null, null, object
  from database, aclexplode(acl) where grantee <> datdba
  union all
  select kind, grantee, nspname, proname, oid::regprocedure::text from functions, aclexplode(acl) where kind is not null
  union all
  select 'server', grantee, null, srvname, quote_ident(srvname)
  from pg_foreign_server, aclexplode(coalesce(srvacl, acldefault('S', srvowner)))
  union all
  select 'wrapper', grantee, null, fdwname, quote_ident(fdwname) from pg_foreign_data_wrapper, aclexplode(fdwacl)
)
select json_build_object(
  'kind', kind, 'holder', case when holder <> 0 then pg_get_userbyid(holder) end,
  'objects', json_agg(json_build_object('schema', schema, 'name', name, 'quoted', object) order by object))::text
from (select distinct * from rights where kind is not null and holder in (table holders)) rights
group by kind, holder
order by kind, holder
